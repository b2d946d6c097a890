// The types and pure helpers that the CLI needs to present the client's results.

export { formatRunCommand } from "../domain/run/commands.ts";
export { isTerminal } from "../domain/run/states.ts";
export type { RunStatus } from "../domain/run/status.ts";
export type { HealthCheck } from "../schema/health-check.ts";
export type { StoredResponse } from "../schema/messages.ts";
export { formatProblem, type Problem } from "../schema/problem.ts";
export type { WorkError } from "../schema/receipt.ts";
export { type Batch, RunState, type ShardFailure } from "../schema/run.ts";
export {
  type AnnotatePreview,
  type ShowResponse,
  type Spectrogram,
  WorkerFailure,
} from "../schema/worker-responses.ts";
export type { ColumnProfile, Histogram } from "../schema/table-profile.ts";
export type { QualifiedImage } from "../schema/worker.ts";
export type { Verification } from "../services/maintain/verify.ts";
export type { RunLogs } from "../services/query/logs.ts";
export { splitIntoChunks, sumBy } from "../util/collections.ts";
export { getErrorMessage, PermanentError } from "../util/errors.ts";
export { formatCommand, quoteShellWord } from "../util/shell.ts";
export { isOnPath } from "./executable-path.ts";
export type { TableDescription } from "./tables.ts";
