import { execFile } from "node:child_process";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { startChildServer } from "./child-server.ts";

interface Options {
  readonly port: number;
  readonly env: Readonly<Record<string, string>>;
  readonly onLine?: (line: string) => void;
  /** A directory prepared by `installFunctions`. */
  readonly source: string;
}

/** Copies dist/functions, and installs its dependencies as Google's buildpack does. */
export async function installFunctions(directory: string): Promise<void> {
  await cp(join(REPOSITORY, "dist/functions"), directory, { recursive: true });
  const install = ["ci", "--omit=dev", "--no-audit", "--prefer-offline", `--prefix=${directory}`];
  await promisify(execFile)("npm", install, { cwd: directory });
}

/** One instance of a built function, started as the platform starts it. */
export function startFunction(entryPoint: string, { port, env, onLine, source }: Options) {
  const preload = `--require=${join(import.meta.dirname, "on-loopback.cjs")}`;
  return startChildServer(process.execPath, [preload, "node_modules/.bin/functions-framework"], {
    port,
    onLine,
    cwd: source,
    env: { ...env, NODE_ENV: "production", FUNCTION_TARGET: entryPoint, PORT: String(port) },
  });
}
