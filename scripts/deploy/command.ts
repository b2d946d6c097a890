// The deploy scripts can run before `npm ci`, so they import only Node's built-in modules.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

export const CHECKOUT = join(import.meta.dirname, "../..");

/** An expected failure, which is printed without a stack trace. */
export class DeployError extends Error {
  readonly exitCode: number;

  /** `exitCode` is 2 for invalid input or a failed check, and 1 for a step that failed. */
  constructor(message: string, exitCode = 1) {
    super(message);
    this.exitCode = exitCode;
  }
}

export interface Arguments {
  readonly project: string;
  readonly region: string | undefined;
  readonly skipConfirmation: boolean;
  readonly ignoreChecks: boolean;
}

function parseArguments(script: string): Arguments {
  const usage = `Usage: npm run ${script} -- PROJECT [REGION] [--yes] [--ignore-checks]`;
  const flag = { type: "boolean", default: false } as const;
  let parsed;
  try {
    parsed = parseArgs({ allowPositionals: true, options: { yes: flag, "ignore-checks": flag } });
  } catch (error) {
    throw new DeployError(`${(error as Error).message}\n${usage}`, 2);
  }
  const { positionals, values } = parsed;
  const [project, region] = positionals;
  if (project === undefined || positionals.length > 2) throw new DeployError(usage, 2);
  for (const [name, value] of Object.entries({ PROJECT: project, REGION: region })) {
    if (value !== undefined && !/^[a-z][a-z0-9-]*$/.test(value)) {
      const expected = "lowercase letters, digits and hyphens, starting with a letter";
      throw new DeployError(`${name} is ${JSON.stringify(value)}. Expected ${expected}.`, 2);
    }
  }
  return { project, region, skipConfirmation: values.yes, ignoreChecks: values["ignore-checks"] };
}

/** Calls `main` with the parsed command line, and converts a `DeployError` to an exit code. */
export async function runScript(
  script: string,
  main: (args: Arguments) => Promise<void>,
): Promise<void> {
  try {
    await main(parseArguments(script));
  } catch (error) {
    if (!(error instanceof DeployError)) throw error;
    console.error(error.message);
    process.exitCode = error.exitCode;
  }
}

/** Runs `program` with its output on the terminal. `remedy` is appended to the error message. */
export function runProgram(program: string, args: readonly string[], remedy = ""): void {
  const { status, signal, error } = spawnSync(program, args, {
    cwd: CHECKOUT,
    stdio: ["ignore", "inherit", "inherit"],
  });
  if (status === 0) return;
  const cause = error?.message ?? signal ?? `exit code ${status}`;
  throw new DeployError(`\`${program} ${args.join(" ")}\` failed (${cause}). ${remedy}`.trim());
}

/** Runs `program` and returns its stdout. On failure the error message contains its stderr. */
export function captureOutput(program: string, args: readonly string[]): string {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    cwd: CHECKOUT,
    encoding: "utf8",
    maxBuffer: Infinity,
    stdio: ["ignore", "pipe", "pipe"],
  });
  if (status === 0) return stdout.trim();
  const cause = error?.message ?? stderr.trim();
  throw new DeployError(`\`${program} ${args.join(" ")}\` failed: ${cause}`);
}

/** Throws unless the user types `yes` or passed `--yes`. The end of input counts as no. */
export async function confirmAction(question: string, args: Arguments): Promise<void> {
  if (args.skipConfirmation) return;
  process.stdout.write(`${question} Type yes to continue: `);
  const lines = createInterface({ input: process.stdin });
  const { value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (value?.trim() !== "yes") throw new DeployError("Cancelled. The plan was not applied.");
}
