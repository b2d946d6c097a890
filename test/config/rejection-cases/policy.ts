import { IMAGE } from "../../cloud/deployment.ts";
import { buildDataprocConfig, GENERATE, JOB, SECRET } from "../fixtures.ts";
import {
  type RejectionCase,
  createCase,
  buildOutputConfig,
  buildJobConfig,
  buildAnnotationConfig,
  buildPropertiesConfig,
} from "./builders.ts";

export const POLICY_CASES: Record<string, RejectionCase[]> = {
  "The local executor": [
    createCase({ ...GENERATE, executor: { name: "local" } }, /only on Dataproc/),
  ],
  "A project, region, service account, subnet, cluster, image repository or secret that policy does not list":
    [
      createCase(buildDataprocConfig({ project: "other" }), /projects/),
      createCase(
        buildDataprocConfig({ kms_key: "projects/other/locations/l/keyRings/r/cryptoKeys/k" }),
        /projects/,
      ),
      createCase(GENERATE, /regions Fix: It allows none/, { policy: { regions: [] } }),
      createCase(
        buildDataprocConfig({ service_account: "control@demo-rootlast.iam.gserviceaccount.com" }),
        /service accounts/,
      ),
      createCase(
        buildPropertiesConfig({
          "spark.hadoop.fs.gs.auth.impersonation.service.account": "a@b.com",
        }),
        /service accounts/,
      ),
      createCase(buildDataprocConfig({ subnet: "default" }), /subnets/),
      createCase(buildDataprocConfig({ cluster: "other" }, JOB, "dataproc_cluster"), /clusters/),
      createCase(
        buildDataprocConfig({ image_uri: IMAGE.replace("/rootlast/", "/rootlast-2/") }),
        /image repositories/,
      ),
      createCase(
        buildDataprocConfig({ secret_properties: { "spark.x": `${SECRET}2` } }),
        /secrets/,
      ),
      createCase(
        buildAnnotationConfig({ inference: { model: "m", api_key_secret: `${SECRET}2` } }),
        /secrets/,
      ),
      createCase(
        { ...GENERATE, annotation: { name: "a", dataproc: { subnet: "default" } } },
        /^annotation.dataproc.subnet/,
      ),
    ],
  "A subnet in another region than the batch": [
    createCase(buildDataprocConfig({ region: "europe-west1" }), /is in us-central1/, {
      policy: { regions: ["europe-west1"] },
    }),
  ],
  "A read or write URI outside policy's prefixes, in `properties` too": [
    createCase(buildOutputConfig("gs://datasets-2/new"), /write prefixes/),
    createCase(buildOutputConfig("gs://datasets/team-2"), /write prefixes/, {
      policy: { write_prefixes: ["gs://datasets/team"] },
    }),
    createCase(buildJobConfig({ jars: ["gs://private/a.jar"] }), /read prefixes/),
    createCase(
      buildPropertiesConfig({ "spark.jars": "gs://datasets/a.jar,gs://private/b.jar" }),
      /read prefixes/,
    ),
    createCase(
      buildPropertiesConfig({ "spark.eventLog.dir": "gs://configs/logs" }),
      /write prefixes/,
    ),
    createCase(buildDataprocConfig({ staging_uri: "gs://private/staging" }), /write prefixes/),
    createCase(buildDataprocConfig({ staging_bucket: "private" }), /write prefixes/),
  ],
  "More executors, or a longer TTL, than policy allows": [
    createCase(buildDataprocConfig({ max_executors: 101 }), /cap of 100/),
    createCase(buildDataprocConfig({ ttl: "25h" }), /cap of 1d/),
    createCase(buildPropertiesConfig({ "spark.executor.instances": 6 }), /which is 5/, {
      policy: { max_executors: 5 },
    }),
  ],
  "An output in the config bucket, the staging area or the list of images": [
    createCase(buildOutputConfig("gs://configs/out"), /overlaps the config bucket/, {
      policy: { write_prefixes: ["gs://configs"] },
    }),
    createCase(buildOutputConfig("gs://staging"), /overlaps the staging area/, {
      policy: { write_prefixes: ["gs://staging"] },
    }),
    createCase(buildDataprocConfig({ staging_uri: "gs://images/x" }), /qualified images/, {
      policy: { write_prefixes: ["gs://images", "gs://datasets"] },
    }),
  ],
  "An absolute path in a config from a bucket or a message": [
    createCase({ ...GENERATE, requirements: "/srv/requirements.txt" }, /absolute path/),
  ],
};
