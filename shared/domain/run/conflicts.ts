import { posix } from "node:path";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Code } from "../../schema/spec.ts";
import { quoteShellWord } from "../../util/shell.ts";
import { type ConfiguredRun, formatFreshCommand, formatNewCodeCommand } from "./commands.ts";
import { listProgramFileDigests } from "./program-files.ts";
import { diffSettings } from "./settings.ts";

const FRESH_FIX = "To replace a local run, add --fresh to the `run` command.";

interface RunIdentity {
  readonly run_id: string;
  /** The result of `serializeSettings`. */
  readonly settings: string;
}

/** Rejects a config that requests the run ID or the output (`resource`) of another run. */
export function rejectSettingsConflict(
  owner: RunIdentity,
  requester: RunIdentity,
  resource: string,
  outputKey: string,
): Rejection {
  const reuseHint =
    outputKey === "storage.path" ? " With run.reuse_from, it keeps the unchanged shards." : "";
  const fix = `Restore the setting, or choose a new run.run_id and ${outputKey}.${reuseHint} ${FRESH_FIX}`;
  const problems = diffSettings(owner.settings, requester.settings)
    .slice(0, 20)
    .map(({ path, stored, requested }) => ({
      path,
      cause: `${resource} belongs to a run where this is ${stored.slice(0, 300)}, not ${requested.slice(0, 300)}`,
      fix,
    }));
  if (owner.run_id === requester.run_id) return { problems };
  const cause = `${resource} belongs to the run ${JSON.stringify(owner.run_id)}`;
  const all = [{ path: "run.run_id", cause }, ...problems];
  return { problems: all.map((problem) => ({ ...problem, fix: "Choose another output." })) };
}

/** Rejects a local run whose output is claimed by the state directory of `stagingUri`. */
export function rejectStateDirectoryConflict(run: ConfiguredRun, stagingUri: string): Rejection {
  const stateDirectory = posix.dirname(stagingUri);
  return createRejection(
    "",
    `${run.spec.output?.uri} belongs to the run ${JSON.stringify(run.spec.run_id)} of the state directory ${stateDirectory}`,
    `Set ROOTLAST_HOME=${quoteShellWord(stateDirectory)}, or to that directory's new path if it was moved. To start again here, run \`${formatFreshCommand(run)}\`.`,
  );
}

/** Describes each difference between two versions of a run's code. */
export function listCodeChanges(stored: Code, requested: Code): string[] {
  const getHashes = ({ files, sources, lock, program_files }: Code): Map<string, string> =>
    new Map([
      ...files.map(({ role, name, sha256 }): [string, string] =>
        lock && role === "requirements"
          ? ["the requirements", lock.inputs_sha256 + lock.sha256]
          : [name, sha256],
      ),
      ...listProgramFileDigests(program_files),
      ...Object.entries(sources),
    ]);
  const [before, after] = [getHashes(stored), getHashes(requested)];
  const names = [...new Set([...before.keys(), ...after.keys()])];
  const changes = names.filter((name) => before.get(name) !== after.get(name));
  if (changes.length === 0 && stored.hash !== requested.hash)
    changes.push(stored.lock ? "the requirements file" : "the order of the packages");
  if (stored.image !== requested.image)
    changes.push(`the image (it was ${stored.image ?? "none"})`);
  return changes;
}

export function rejectCodeConflict(
  run: ConfiguredRun,
  changes: readonly string[],
  isFinished: boolean,
): Rejection {
  const cause = `the code has changed since the run ${JSON.stringify(run.spec.run_id)} began: ${changes.join(", ")}`;
  const resume = formatNewCodeCommand(run);
  const fix = isFinished
    ? `That run is finished. Choose a new run.run_id and output. run.reuse_from copies only the shards of equal code. ${FRESH_FIX}`
    : `To keep its finished shards and generate the rest with the new code, run \`${resume}\`. ${FRESH_FIX}`;
  return createRejection("", cause, fix);
}
