// A standalone Spark cluster on loopback: a master, and two workers of one core each.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { installSpark } from "../../scripts/tools/cloud.ts";
import { findFreePort } from "../../test/servers/child-server.ts";
import { type Bench, readCommandOutput } from "../harness.ts";

/** Spark starts a speculative task only on another host. */
const WORKER_HOSTS = ["127.0.0.2", "127.0.0.3"];

export async function startCluster(bench: Bench) {
  const { bin, python } = installSpark();
  const directory = await bench.createTemporaryDirectory();
  const getEnv = (host: string) => ({
    ...process.env,
    PATH: `${bin}:${process.env.PATH}`,
    PYSPARK_PYTHON: python,
    SPARK_LOCAL_DIRS: directory,
    SPARK_LOCAL_IP: host,
    SPARK_LOCAL_HOSTNAME: host,
    SPARK_SCALA_VERSION: "2.12",
  });

  async function startDaemon(
    name: string,
    host: string,
    args: string[],
    readyText: string,
  ): Promise<ChildProcess> {
    const ports = ["--host", host, "--webui-port", "0"];
    const daemon = spawn("spark-class", [`org.apache.spark.deploy.${name}`, ...ports, ...args], {
      env: getEnv(host),
      detached: true,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const killDaemon = (): void => {
      process.off("exit", killDaemon);
      if (daemon.exitCode === null) process.kill(-daemon.pid!, "SIGKILL");
    };
    process.on("exit", killDaemon);
    await bench.registerResource({ close: killDaemon });
    let log = "";
    daemon.stderr.on("data", (chunk: Buffer) => (log += chunk.toString()));
    while (!log.includes(readyText)) {
      assert.equal(daemon.exitCode, null, log);
      await sleep(100);
    }
    return daemon;
  }

  const port = String(await findFreePort());
  const url = `spark://127.0.0.1:${port}`;
  await startDaemon("master.Master", "127.0.0.1", ["--port", port], "ALIVE");
  const workers = await Promise.all(
    WORKER_HOSTS.map((host) => {
      const args = ["--cores", "1", "--memory", "4g", "--work-dir", join(directory, host), url];
      return startDaemon("worker.Worker", host, args, "Successfully registered");
    }),
  );
  return {
    python,
    env: getEnv("127.0.0.1"),
    submitArgs: [`--master=${url}`, "--executor-memory=4g", "--conf=spark.ui.enabled=false"],
    /** Kills the executor of the first worker, which then starts another. */
    async killExecutor(): Promise<void> {
      const pids = await readCommandOutput("pgrep", ["-P", String(workers[0]!.pid), "java"]);
      process.kill(parseInt(pids), "SIGKILL");
    },
  };
}
