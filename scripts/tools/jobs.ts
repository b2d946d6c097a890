import { join } from "node:path";
import { installCondaPackages, installJars } from "./install.ts";

/** PySpark omits this jar. This is its latest Maven release, whose Java examples run on Spark 3.5. */
const EXAMPLES_ARTIFACT = "org.apache.spark:spark-examples_2.10:1.1.1";

export function installSparkExamplesJar(): string {
  return join(installJars("jars", [EXAMPLES_ARTIFACT]), "spark-examples_2.10-1.1.1.jar");
}

export function installDuckdb(): string {
  return join(installCondaPackages("duckdb", ["duckdb-cli"]), "bin/duckdb");
}
