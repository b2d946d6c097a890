import { join, resolve } from "node:path";
import { buildOnce } from "./cache.ts";

const UV = "uv==0.14.1";

/** The user's own interpreter: a path, or a name on PATH. */
export function getUserPython(): string | undefined {
  const python = process.env.ROOTLAST_PYTHON || undefined;
  return python?.includes("/") ? resolve(python) : python;
}

/**
 * The path of uv, which builds the environments and downloads Python if no suitable version
 * is installed. Any Python can install it.
 */
export async function installUv(): Promise<string> {
  const python = getUserPython() ?? "python3";
  const directory = await buildOnce({
    kind: "uv",
    inputs: UV,
    description: "the Python installer",
    remedy:
      "Check that Python 3 is on PATH with its venv module (on Debian and Ubuntu: " +
      "apt install python3-venv), and that pip can reach a package index.",
    requiredFile: "bin/uv",
    quiet: true,
    async build(target, runStep) {
      const installArgs = ["--no-deps", "--only-binary=:all:", "--target", target, UV];
      // Machines have pip, or uv, or a Python that can create a virtual environment with pip.
      await runStep(python, "-m", "pip", "install", ...installArgs)
        .catch(() => runStep("uv", "pip", "install", ...installArgs))
        .catch(async () => {
          await runStep(python, "-m", "venv", "pip");
          await runStep(join(target, "pip/bin/python"), "-m", "pip", "install", ...installArgs);
        });
    },
  });
  return join(directory, "bin/uv");
}
