import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { Plan, TableConfig } from "../../schema/plan.ts";
import type { WorkError } from "../../schema/receipt.ts";
import { Lock, LOCK_FILE_NAME } from "../../schema/requirements-lock.ts";
import type { CodeFile } from "../../schema/spec.ts";
import { WorkerFailure } from "../../schema/worker-responses.ts";
import { PermanentError } from "../../util/errors.ts";
import { toFileError } from "../local/file-errors.ts";
import { describeExit, runSubprocess } from "../local/subprocess.ts";
import { withTemporaryDirectory } from "../local/temporary-directory.ts";
import {
  type EnvironmentRequirements,
  type Extra,
  prepareWorkerPython,
  type Python,
} from "./environment.ts";
import { getWorkerProgram } from "./worker-program.ts";

export { installUv } from "./uv.ts";

/** An error response of the worker, usually an exception in user code. */
export class WorkerError extends PermanentError {
  readonly error: WorkError;

  constructor(error: WorkError) {
    super(error.message, "Correct the error, and retry.");
    this.error = error;
  }
}

/** A file without `bytes` is read from its `uri`, which must be on this machine. */
type File = CodeFile & { readonly bytes?: Uint8Array };

/** The parts of any request that decide which optional libraries it needs. */
const RequestFields = z.object({
  plan: Plan.optional(),
  plugins: z.array(z.object({ kind: z.string() })).optional(),
  table: TableConfig.optional(),
  uri: z.string().optional(),
  png: z.string().nullish(),
  /** The Parquet files of `show_table`. */
  paths: z.array(z.string()).optional(),
});

export async function getEnvironmentRequirements(
  request: unknown,
  files: readonly File[],
): Promise<EnvironmentRequirements> {
  const { plan, plugins, table, uri, png, paths } = RequestFields.parse(request);
  const uris = [uri, plan?.output.uri, ...(plan?.code.files ?? []).map((file) => file.uri)];
  const extras: Extra[] = [];
  const sources = plan?.task.route === "transform" ? plan.task.sources : undefined;
  if ([...uris, ...(sources ?? [])].some((location) => location?.startsWith("gs://")))
    extras.push("gcs");
  if (plan?.task.route === "annotate" && plan.task.inference) extras.push("inference");
  if (
    paths ||
    table ||
    plan?.table ||
    (plan?.task.route === "generate" && plan.output.format === "files")
  )
    extras.push("parquet");
  else if (sources || plugins?.some(({ kind }) => kind === "transforms")) extras.push("parquet");
  if (png) extras.push("plots");

  return { extras, requirements: await readRequirements(files) };
}

async function readRequirements(
  files: readonly File[],
): Promise<EnvironmentRequirements["requirements"]> {
  const contents = new Map<string, Uint8Array>();
  for (const { name, uri, bytes } of files.filter(({ role }) => role === "requirements")) {
    const readContent = () =>
      readFile(uri).catch((error: unknown) => {
        throw toFileError(error, "read", uri);
      });
    contents.set(name, bytes ?? (await readContent()));
  }
  const decodeFile = (name: string) => new TextDecoder().decode(contents.get(name));
  if (!contents.has(LOCK_FILE_NAME)) return decodeFile("requirements.txt");
  const lock = Lock.parse(JSON.parse(decodeFile(LOCK_FILE_NAME)));
  contents.delete(LOCK_FILE_NAME);
  return { lock, files: contents };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

type Command =
  "inspect" | "modules" | "preview" | "replay" | "repair" | "show" | "show_table" | "probe";

export async function runWorkerCommand(
  python: Python,
  command: Command,
  request: unknown,
  interactive = false,
): Promise<unknown> {
  const input = JSON.stringify(request);
  const result = await (command === "replay"
    ? // The debugger needs stdin, so this request goes in a file.
      withTemporaryDirectory(async (directory) => {
        const file = join(directory, "request.json");
        await writeFile(file, input);
        return runSubprocess(getWorkerProgram(python, command, file), {
          interactive,
          inheritStderr: true,
        });
      })
    : runSubprocess(getWorkerProgram(python, command), {
        input,
        inheritStderr: command === "preview",
      }));

  const response = parseJson(result.stdout);
  if (result.code === 0 && response !== undefined) return response;
  const failure = WorkerFailure.safeParse(response);
  throw new WorkerError(
    failure.data?.error ?? {
      kind: "crash",
      message: `Python ${describeExit(result)} during ${command}, without a response`,
      traceback: "",
      index: null,
      output: result.stderr.slice(-8000),
    },
  );
}

/** Runs one of the worker's commands locally and returns its response, or throws `WorkerError`. */
export async function callWorker(
  command: Command,
  request: unknown,
  { files = [], interactive }: { files?: readonly File[]; interactive?: boolean } = {},
): Promise<unknown> {
  const python = await prepareWorkerPython(await getEnvironmentRequirements(request, files));
  return runWorkerCommand(python, command, request, interactive);
}
