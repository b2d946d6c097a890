import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Calls `action` with a directory that only this user can read, and deletes it afterwards. */
export async function withTemporaryDirectory<T>(
  action: (directory: string) => Promise<T>,
): Promise<T> {
  const directory = await mkdtemp(join(tmpdir(), "rootlast-"));
  return action(directory).finally(() => rm(directory, { recursive: true, force: true }));
}
