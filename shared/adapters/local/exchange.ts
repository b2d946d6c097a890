import { existsSync, lstatSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import type Koffi from "koffi";
import { withLock } from "./file-lock.ts";

const AT_FDCWD = -100;
/** Linux's RENAME_EXCHANGE, and macOS's RENAME_SWAP. */
const EXCHANGE_FLAG = 2;

function callExchange(first: string, second: string): number {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi");
  const libc = koffi.load(null);
  if (process.platform === "darwin") {
    return libc.func("int renamex_np(str, str, uint)")(first, second, EXCHANGE_FLAG);
  }
  const rename = libc.func("int renameat2(int, str, int, str, uint)");
  return rename(AT_FDCWD, first, AT_FDCWD, second, EXCHANGE_FLAG);
}

export function exchangeDirectories(
  first: string,
  second: string,
  requiredFile: string,
): Promise<boolean> {
  return withLock(dirname(second), "r", () => {
    if (!existsSync(requiredFile) || lstatSync(second).isSymbolicLink()) return false;
    return callExchange(first, second) === 0;
  });
}
