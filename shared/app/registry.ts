import {
  dataprocClusterExecutor,
  dataprocServerlessExecutor,
} from "../executors/dataproc/index.ts";
import { localSparkExecutor } from "../executors/local-spark/index.ts";
import { processPoolExecutor } from "../executors/process-pool/index.ts";
import type { Registry } from "../extension/context.ts";
import { annotationSetFormat } from "../formats/annotation-set/index.ts";
import { deltaFormat } from "../formats/delta/index.ts";
import { filesFormat } from "../formats/files/index.ts";
import { signalDatasetFormat } from "../formats/signal-dataset/index.ts";
import { annotateTask } from "../tasks/annotate/index.ts";
import { generateTask } from "../tasks/generate/index.ts";
import { sparkJobTask } from "../tasks/spark-job/index.ts";
import { splitsTask } from "../tasks/splits/index.ts";
import { transformTask } from "../tasks/transform/index.ts";
import { PermanentError } from "../util/errors.ts";

const tasks: Registry["tasks"] = {
  job: sparkJobTask,
  splits: splitsTask,
  annotate: annotateTask,
  transform: transformTask,
  generate: generateTask,
};

const formats: Registry["formats"] = {
  signal_dataset: signalDatasetFormat,
  annotation_set: annotationSetFormat,
  files: filesFormat,
  delta: deltaFormat,
};

/** Without `executor.name`, a config gets the first that it implies or else the first that fits. */
const executors: Registry["executors"] = {
  local: processPoolExecutor,
  local_spark: localSparkExecutor,
  dataproc_serverless: dataprocServerlessExecutor,
  dataproc_cluster: dataprocClusterExecutor,
};

function getImplementation<T>(table: Readonly<Record<string, T>>, name: string): T {
  const implementation = Object.hasOwn(table, name) ? table[name] : undefined;
  if (implementation !== undefined) return implementation;
  const message = `The run uses ${JSON.stringify(name)}; expected one of ${Object.keys(table).join(", ")}.`;
  throw new PermanentError(message, "Upgrade rootlast.", { code: "unknown_extension" });
}

export const registry: Registry = {
  tasks,
  formats,
  executors,
  getTask: ({ task }) => tasks[task.route],
  getFormat: (name) => getImplementation(formats, name),
  getExecutor: (name) => getImplementation(executors, name),
  getLayout(run) {
    const { output } = run.spec;
    return output ? registry.getFormat(output.format).getLayout(run, output) : undefined;
  },
};
