import type { OutputFormat } from "../../extension/output-format.ts";
import { sha256 } from "../../util/hash.ts";
import { createJsonRoot, ROOT_PATH } from "../common/json-root.ts";
import { splitHashPrefix } from "../common/references.ts";
import { readSignalDatasetSnapshot, readSignalDatasetSummary } from "./reader.ts";
import { prepareSignalDatasetCommit } from "./writer.ts";

const ATTEMPT_PATH = /^objects\/(?:data|metadata)\/([0-9a-f]{2})\/(\1[0-9a-f]{62})\.arrayrecord$/;

function getOwnerKey(workId: string, attempt: number): string {
  return sha256(`${workId}:${attempt}`);
}

/** Signal Dataset's layout 0.1. */
export const signalDatasetFormat: OutputFormat = {
  displayName: "Signal Dataset",
  recordType: "signal",
  acceptsSparkJobs: false,

  getLayout: (run, output) => ({
    output,
    claimPrefix: "",
    oneRecordPerSample: true,
    objectsPerAttempt: 2,
    objectPrefixes: ["objects/data/", "objects/metadata/"].flatMap((prefix) =>
      splitHashPrefix(prefix, output),
    ),
    documentPrefixes: ["manifests/", `snapshots/${run.run_key}-`],

    getOwnerKey,
    getCopyPath(sourcePath, workId, attempt) {
      const owner = getOwnerKey(workId, attempt);
      const directory = ATTEMPT_PATH.test(sourcePath) ? sourcePath.split("/")[1] : undefined;
      return directory && `objects/${directory}/${owner.slice(0, 2)}/${owner}.arrayrecord`;
    },
    getPathOwner: (path) => ATTEMPT_PATH.exec(path)?.[2],
    prepareCommit: prepareSignalDatasetCommit,
    ...createJsonRoot(output.uri, ROOT_PATH),
  }),

  readSummary: readSignalDatasetSummary,
  readSnapshot: readSignalDatasetSnapshot,
};
