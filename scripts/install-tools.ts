// Installs the cloud test's tools into .tools/. Idempotent.
import { spawnSync } from "node:child_process";
import { installChromium } from "./tools/chromium.ts";
import { installGoServers, installRuntimePythons } from "./tools/cloud.ts";
import { installFaker } from "./tools/faker.ts";
import { installGoogleClients } from "./tools/google-clients.ts";
import { ToolError } from "./tools/install.ts";
import { installDuckdb, installSparkExamplesJar } from "./tools/jobs.ts";
import { installDeltaJars, installTableReaders } from "./tools/readers.ts";
import { installHadolint, installTerraformTools } from "./tools/terraform.ts";

const PREREQUISITES = [
  {
    program: "go",
    args: ["version"],
    purpose: "Go 1.27 or later, to build the Storage and Pub/Sub servers",
  },
  {
    program: "mvn",
    args: ["--version"],
    purpose: "Maven, to download the jars that Spark tests use",
  },
  { program: "micromamba", args: ["--version"], purpose: "to install programs from conda-forge" },
];

try {
  const missing = PREREQUISITES.filter(
    ({ program, args }) => spawnSync(program, args).status !== 0,
  );
  if (missing.length > 0) {
    const lines = missing.map(({ program, purpose }) => `  ${program}: ${purpose}`);
    throw new ToolError(["The cloud test needs these programs on PATH:", ...lines].join("\n"));
  }
  installGoServers();
  installRuntimePythons();
  installTerraformTools();
  installHadolint();
  installSparkExamplesJar();
  installDuckdb();
  installTableReaders();
  installDeltaJars();
  installFaker();
  installGoogleClients();
  installChromium();
} catch (error) {
  if (!(error instanceof ToolError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
