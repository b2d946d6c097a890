import { createRequire } from "node:module";
import { dirname } from "node:path";

let packageRoot: string | undefined;

/** The directory of rootlast's package.json, both in the source tree and in the bundle. */
export function getPackageRoot(): string {
  return (packageRoot ??= dirname(createRequire(import.meta.url).resolve("rootlast/package.json")));
}
