import { dirname, join } from "node:path";
import { installSpark } from "./cloud.ts";
import { installIfChanged, installPythonPackages, TOOLS } from "./install.ts";

/** Installs the library of examples/project for Spark's Python. Returns a PYTHONPATH entry. */
export function installFaker(): string {
  const directory = join(TOOLS, "faker");
  const requirement = "faker==40.54.0";
  installIfChanged(join(directory, ".installed"), [requirement], () => {
    installPythonPackages(dirname(installSpark().bin), ["--target", directory, requirement]);
  });
  return directory;
}
