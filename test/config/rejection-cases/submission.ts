import { getQualifiedImageUri } from "../../../shared/schema/worker.ts";
import { DEPLOYMENT, IMAGE } from "../../cloud/deployment.ts";
import { ANNOTATE, buildDataprocConfig, GENERATE, putDataset, buildWheel } from "../fixtures.ts";
import {
  type RejectionCase,
  createCase,
  buildOutputConfig,
  buildJobConfig,
  buildAnnotationConfig,
  buildPackagesConfig,
  buildProjectionConfig,
} from "./builders.ts";

const OTHER_DIGEST = IMAGE.replace(/.$/, "0");

const createPackageCase = (bytes: Uint8Array, expected: RegExp) =>
  createCase(buildPackagesConfig("t.whl"), expected, { files: { "t.whl": bytes } });
const buildWheelWithMetadata = (text: string) => buildWheel({ "tones-1.dist-info/METADATA": text });

export const SUBMISSION_CASES: Record<string, RejectionCase[]> = {
  "A generator, package, requirements or job file that does not exist": [
    createCase({ ...GENERATE, generator: "./g.py:f" }, /gs:\/\/configs\/team\/g.py does not exist/),
    createCase(buildPackagesConfig("dist/t.whl"), /does not exist/),
    createCase(buildJobConfig({ pyspark: "./job.py" }), /job.py does not exist/),
    createCase(buildJobConfig({ pyspark: "gs://datasets/job.py" }), /does not exist/),
  ],
  "A package or file that exceeds its size limit": [
    createPackageCase(new Uint8Array(32 * 1024 * 1024 + 1), /32 MiB/),
    createCase({ ...GENERATE, generator: "g.py:f" }, /1 MiB/, {
      files: { "g.py": "#".repeat(2 ** 20 + 1) },
    }),
  ],
  "A package that is not a zip": [createPackageCase(buildWheel().subarray(0, 200), /not a zip/)],
  "A package with no `rootlast.*` entry point": [
    createPackageCase(
      buildWheel({ "tones-1.dist-info/entry_points.txt": "[rfgen.nodes]\na = b:c\n" }),
      /no rootlast entry point/,
    ),
  ],
  "A package with native code": [
    createPackageCase(buildWheel({ "fast.cpython-311.so": "" }), /native code/),
  ],
  "A package whose libraries or Python the image does not have": [
    createPackageCase(
      buildWheelWithMetadata("Requires-Dist: SciPy (>=1.10)\n"),
      /image does not have scipy/,
    ),
    createPackageCase(
      buildWheelWithMetadata('Requires-Dist: numpy<2; python_version >= "3.9"\n'),
      /has numpy 2.1.0/,
    ),
    createPackageCase(buildWheelWithMetadata("Requires-Python: >=3.12\n"), /image has 3.11.7/),
  ],
  "Requirements that no image satisfies, or that include a missing file": [
    createCase({ ...GENERATE, requirements: "r.txt" }, /`rootlast image build CONFIG`/, {
      files: { "r.txt": "numpy\nFaker==30 # names\n" },
    }),
    createCase({ ...GENERATE, requirements: "r.txt" }, /includes base.txt, which does not exist/, {
      files: { "r.txt": "-r base.txt\n" },
    }),
    createCase({ ...GENERATE, requirements: "r.txt" }, /`rootlast image build CONFIG`/, {
      files: { "r.txt": "-r base.txt\n", "base.txt": "numpy\n" },
    }),
  ],
  "No image named, and no default": [
    createCase(GENERATE, /no default image/, {
      arrange: ({ objects }) => objects.all.delete(getQualifiedImageUri(DEPLOYMENT.images_uri)),
    }),
  ],
  "An unqualified image, unless policy allows it": [
    createCase(buildDataprocConfig({ image_uri: OTHER_DIGEST }), /`rootlast image qualify /),
  ],
  "Projections with no qualified image": [
    createCase(
      buildProjectionConfig({ cluster: "allowed" }, GENERATE, "dataproc_cluster"),
      /need a qualified/,
    ),
    createCase(
      buildProjectionConfig({ image_uri: OTHER_DIGEST }),
      /^projections: need a qualified/,
      {
        policy: { allow_unqualified_images: true },
      },
    ),
  ],
  "An image that implements another contract": [
    createCase(GENERATE, /version 2, but the image implements 0/, {
      image: { contract_versions: [0] },
    }),
    createCase(buildProjectionConfig({}), /observation contract version 1.* none/, {
      image: { observation_contract_versions: [] },
    }),
  ],
  "A generator, projection or template that neither the image nor a package has": [
    createCase({ ...GENERATE, generator: "narowband" }, /Did you mean `narrowband`/),
    createCase(
      { ...buildProjectionConfig({}), projections: ["envelope"] },
      /no projection envelope/,
    ),
    createCase(
      { ...GENERATE, annotation: { name: "a", template: "declared-evidence" } },
      /^annotation.template: /,
    ),
  ],
  "A setting, value or quantity that the plugin does not accept": [
    createCase({ ...GENERATE, channel: { fadding: "none" } }, /^channel.fadding: .* `fading`/),
    createCase({ ...GENERATE, channel: { fading: "raleigh" } }, /^channel.fading: .* `rayleigh`/),
    createCase({ ...GENERATE, channel: { snr_db: "10 dB" } }, /must be a number or a list/),
    createCase(
      { ...GENERATE, channel: { snr_db: [0, "high"] } },
      /^channel.snr_db\[1\]: must be a number/,
    ),
    createCase({ ...GENERATE, seed: 3 }, /Move it to `run.seed`/),
    createCase({ ...GENERATE, scene: { samples: 4 } }, /must be at least 16/),
    createCase({ ...GENERATE, scene: { samples: "4" } }, /must be at least 16/),
    createCase({ ...GENERATE, scene: { samples: "4e3" } }, /must be a whole number/),
    createCase({ ...GENERATE, scene: { site: 12 } }, /Put it in quotes: "12"/),
    createCase(
      { ...GENERATE, scene: { world: "sionna://builtin/munich" } },
      /^scene.world: is not a known/,
    ),
    createCase(
      buildAnnotationConfig({ declared_evidence: { quantities: ["duty_cycle"] } }),
      /^annotation.declared_evidence.quantities\[0\]: .* snr_db/,
    ),
  ],
  "An output inside another dataset, or containing one": [
    createCase(
      buildOutputConfig("gs://datasets"),
      /contains the dataset at gs:\/\/datasets\/team\/a /,
      {
        arrange: ({ objects }) => objects.put("gs://datasets/team/a/_rootlast/claim.json", "{}"),
      },
    ),
    createCase(
      buildOutputConfig("gs://datasets/old/objects/x"),
      /inside the dataset at gs:\/\/datasets\/old /,
    ),
    createCase(buildOutputConfig("gs://datasets/busy/x"), /inside the dataset/, {
      arrange: ({ objects }) => objects.put("gs://datasets/busy/_rootlast/claim.json", "{}"),
    }),
  ],
  "An output that contains another run's dataset": [
    createCase(buildOutputConfig("gs://datasets/old/"), /^storage.path: /),
  ],
  "An annotation of a dataset that is not published": [
    createCase(buildAnnotationConfig({ dataset: "gs://datasets/new" }), /no Signal Dataset/),
  ],
  "An annotation set of more than 150,000 shards": [
    createCase({ ...ANNOTATE, run: { shard_size: 1 } }, /limit is 150,000 Fix: Raise it to 2/, {
      arrange: (memory) => putDataset(memory, "gs://datasets/old", 150_001),
    }),
  ],
};
