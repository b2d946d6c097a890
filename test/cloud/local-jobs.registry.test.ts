// Runs JVM and SQL jobs with `run --local`. Each runtime installs its own PySpark, from the network.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { installJava17, installRuntimePythons } from "../../scripts/tools/cloud.ts";
import { installCondaPackages } from "../../scripts/tools/install.ts";
import { RUNTIMES } from "../../shared/config/spark.ts";
import { Project } from "../cli/project.ts";

/** Its bucket is named only in the compiled class. */
const JAVA_JOB = `import org.apache.spark.sql.SparkSession;
public class Job {
  public static void main(String[] args) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.range(3).write().parquet("gs://from-jar/ids");
    System.out.println("Spark " + spark.version() + " on Java " + Runtime.version().feature());
  }
}`;
const SQL_JOB = `CREATE TABLE ids USING parquet LOCATION 'gs://from-sql/ids' AS SELECT * FROM range(\${count});
SELECT concat(count(*), ' rows') FROM ids;`;

describe.each(["2.3", "3.0"])("runtime %s", (runtime_version) => {
  const runtime = RUNTIMES.get(runtime_version)!;

  function createProject(job: object) {
    const project = new Project();
    const executor = { dataproc: { runtime_version } };
    project.write("config.yaml", JSON.stringify({ executor, job, run: { run_id: "test" } }));
    const jdk = installCondaPackages(`jdk${runtime.java}`, [`openjdk=${runtime.java}`]);
    project.env.JAVA_HOME = join(jdk, "lib/jvm");
    project.env.PATH += `:${join(installRuntimePythons()[runtime.python], "..")}`;
    return project;
  }

  it("runs a jar", async () => {
    const project = createProject({ main_jar: "./job.jar" });
    project.write("Job.java", JAVA_JOB);
    const jars = join(
      installRuntimePythons()["3.11"],
      "../../lib/python3.11/site-packages/pyspark/jars",
    );
    const runTool = (name: string, ...args: string[]) =>
      execFileSync(join(installJava17(), "bin", name), args, { cwd: project.directory });
    runTool("javac", "-cp", `${jars}/*`, "Job.java");
    runTool("jar", "cfe", "job.jar", "Job", "Job.class");
    await project.expectExit(0, "run", "--local");
    expect((await project.expectExit(0, "logs", "test")).stdout).toContain(
      `Spark ${runtime.spark} on Java ${runtime.java}`,
    );
    expect(project.exists("home/buckets/from-jar/ids/_SUCCESS")).toBe(true);
  });

  it("runs a SQL script", async () => {
    const project = createProject({ sql: "./job.sql", args: ["count=5"] });
    project.write("job.sql", SQL_JOB);
    await project.expectExit(0, "run", "--local");
    expect((await project.expectExit(0, "logs", "test")).stdout).toContain("5 rows");
    expect(project.exists("home/buckets/from-sql/ids/_SUCCESS")).toBe(true);
  });
});
