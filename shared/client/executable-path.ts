import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Whether the user's shell finds `name`. Ignores the directories that npm adds for this process. */
export function isOnPath(name: string): boolean {
  const isStartedByNpm = process.env.npm_command !== undefined;
  return (process.env.PATH ?? "")
    .split(delimiter)
    .filter((directory) => !(isStartedByNpm && directory.endsWith("node_modules/.bin")))
    .some((directory) => existsSync(join(directory, name)));
}
