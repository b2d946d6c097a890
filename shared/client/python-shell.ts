import { loadLocalWorker } from "../app/wiring.ts";
import { quoteShellWord } from "../util/shell.ts";
import { isOnPath } from "./executable-path.ts";

/** A shell command that starts Python with `packages`. It uses rootlast's uv if the user has none. */
export async function formatPythonShellCommand(
  packages: readonly string[],
  pythonVersion?: string,
): Promise<string> {
  // With ROOTLAST_PYTHON, rootlast installs nothing.
  const usesOwnUv = !isOnPath("uv") && !process.env.ROOTLAST_PYTHON;
  return [
    usesOwnUv ? await (await loadLocalWorker()).installUv().catch(() => "uv") : "uv",
    "run",
    "--no-project",
    ...(pythonVersion === undefined ? [] : ["--python", pythonVersion]),
    ...packages.flatMap((name) => ["--with", name]),
    "python",
  ]
    .map(quoteShellWord)
    .join(" ");
}
