import { resolve } from "node:path";
import envPaths from "env-paths";

/** Every entry can be rebuilt, so the directory can be deleted between commands. */
export function getCacheDirectory(): string {
  return resolve(process.env.ROOTLAST_CACHE || envPaths("rootlast", { suffix: "" }).cache);
}
