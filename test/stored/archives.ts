import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";

export const FIXTURES_DIRECTORY = join(import.meta.dirname, "fixtures");

/** The directory in which a fixture was generated. Its run key and state contain this path. */
export function getOriginalDirectory(name: string): string {
  return `/tmp/rootlast-fixture/${name}`;
}

export function getArchivePath(name: string): string {
  return join(FIXTURES_DIRECTORY, `${name}.tar.gz`);
}

/** Replaces `directory` with the project directory stored in the fixture `name`. */
export function unpackFixture(name: string, directory: string): void {
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  execFileSync("tar", ["-xzf", getArchivePath(name), "--no-same-owner", "-C", directory]);
}
