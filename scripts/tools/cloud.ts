import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quoteShellWord } from "../../shared/util/shell.ts";
import {
  installCondaPackages,
  installIfChanged,
  installPythonPackages,
  REPOSITORY,
  runCommand,
  TOOLS,
} from "./install.ts";

function readFiles(directory: string, names: readonly string[]): string[] {
  return names.map((name) => readFileSync(join(directory, name), "utf8"));
}

export function installGoServers(): { fakeGcsServer: string; pstest: string } {
  const source = join(REPOSITORY, "test/servers/pstest");
  const bin = join(TOOLS, "bin");
  installIfChanged(join(bin, ".installed"), readFiles(source, ["go.mod", "main.go"]), () => {
    console.error("Building fake-gcs-server and pstest");
    mkdirSync(bin, { recursive: true });
    runCommand("go", ["build", "-o", bin, ".", "github.com/fsouza/fake-gcs-server"], source);
  });
  return { fakeGcsServer: join(bin, "fake-gcs-server"), pstest: join(bin, "pstest") };
}

/** Installs the worker's locked libraries, and the worker as editable. Returns the prefix. */
function installWorker(name: string, pythonVersion: string, extraLockNames: string[] = []): string {
  const prefix = installCondaPackages(name, [`python=${pythonVersion}`, "uv"]);
  const worker = join(REPOSITORY, "worker");
  const lockFiles = ["base", "gcs", "inference", "parquet", "plots", "dev", ...extraLockNames].map(
    (lockName) => `requirements/${lockName}.txt`,
  );
  const installPackages = (...args: string[]): void =>
    installPythonPackages(prefix, ["--compile-bytecode", ...args], worker);

  const inputs = [worker, ...readFiles(worker, ["pyproject.toml", ...lockFiles])];
  installIfChanged(join(prefix, ".worker"), inputs, () => {
    console.error(`Installing the worker on Python ${pythonVersion}`);
    installPackages("--require-hashes", ...lockFiles.map((file) => `--requirements=${file}`));
    installPackages("--no-deps", "--editable", ".");
    runCommand(join(prefix, "bin/python"), ["-m", "compileall", "-q", "rootlast_worker"], worker);
  });
  return prefix;
}

/** Returns its JAVA_HOME. */
export function installJava17(): string {
  return join(installCondaPackages("jdk17", ["openjdk=17"]), "lib/jvm");
}

/** Replicates Dataproc runtime 2.3 with the worker image: Python 3.11, Spark 3.5 and Java 17. */
export function installSpark(): { bin: string; python: string } {
  const prefix = installWorker("spark", "3.11", ["spark"]);
  // Spark 3.5 fails on Java 24 or later. Its launchers source spark-env.sh, which overrides the
  // caller's JAVA_HOME.
  const script = `export JAVA_HOME=${quoteShellWord(installJava17())}\n`;
  const confDirectory = join(prefix, "lib/python3.11/site-packages/pyspark/conf");
  installIfChanged(join(confDirectory, ".installed"), [script], () => {
    mkdirSync(confDirectory, { recursive: true });
    writeFileSync(join(confDirectory, "spark-env.sh"), script);
  });
  return { bin: join(prefix, "bin"), python: join(prefix, "bin/python") };
}

/** Returns an interpreter with the worker installed, for each Python of the Dataproc runtimes. */
export function installRuntimePythons(): Record<string, string> {
  return {
    "3.11": installSpark().python,
    "3.12": join(installWorker("python312", "3.12"), "bin/python"),
  };
}
