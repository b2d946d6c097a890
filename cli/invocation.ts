// Messages and stored runs spell each command `rootlast …`. This module adapts them for display.
import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Problem } from "../shared/client/support.ts";
import { formatProblem, isOnPath, quoteShellWord } from "../shared/client/support.ts";

/**
 * A command starts a line, or follows a colon, a backtick or a variable assignment. The match
 * includes its arguments, so that a quoted run ID or path is never searched for a command.
 */
const COMMAND =
  /(?<=^|`|: |ROOTLAST_HOME=(?:[^\s']|\\'|'[^']*')+ )rootlast(?<args>(?: (?:[\w@%+=:,./-]|\\'|'[^']*')+)+)/gm;

/** Whether npx would run `script`. Otherwise it would download a package named rootlast. */
function isResolvedByNpx(script: string, directory: string): boolean {
  if (!["package.json", "node_modules"].some((name) => existsSync(join(directory, name)))) {
    return directory !== dirname(directory) && isResolvedByNpx(script, dirname(directory));
  }
  return ["bin/rootlast.js", "node_modules/.bin/rootlast"]
    .map((path) => join(directory, path))
    .some((path) => existsSync(path) && realpathSync(path) === script);
}

/** The shell words that start this program from the working directory. */
function getInvocation(): string {
  const script = realpathSync(process.argv[1] ?? ".");
  const isInstalled = isOnPath("rootlast");
  const prefersNpx = !isInstalled || process.env.npm_command !== undefined;
  if (prefersNpx && isResolvedByNpx(script, process.cwd())) return "npx rootlast";
  return isInstalled ? "rootlast" : `node ${quoteShellWord(script)}`;
}

/** `text` must be rootlast's own: a command, a fix or a next step, never a user's data or log. */
export function applyInvocation(text: string): string {
  return text.replace(COMMAND, (_command, args: string) => getInvocation() + args);
}

export function formatProblems(problems: readonly Problem[]): string {
  return problems
    .map((problem) => formatProblem({ ...problem, fix: applyInvocation(problem.fix) }))
    .join("\n");
}
