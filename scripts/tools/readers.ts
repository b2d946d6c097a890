import { installJars, installLockedEnvironment } from "./install.ts";

/** The release that Dataproc runtime 2.3 ships, and its dependency that Spark does not include. */
const DELTA_ARTIFACTS = ["io.delta:delta-spark_2.12:3.2.1", "io.delta:delta-storage:3.2.1"];

/** Returns an interpreter that has the libraries which tests read tables with. */
export function installTableReaders(): string {
  return installLockedEnvironment("readers", "test/readers/requirements.txt", "--compile-bytecode");
}

/** Returns the directory of the jars that let Spark 3.5 read Delta tables. */
export function installDeltaJars(): string {
  return installJars("delta-jars", DELTA_ARTIFACTS);
}
