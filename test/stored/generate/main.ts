// Usage: node test/stored/generate/main.ts CHECKOUT
// Writes test/stored/fixtures by running the code in CHECKOUT, a built checkout of commit 853e730.
// A test that fails on a fixture needs a migration, not a regenerated fixture.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { FIXTURES_DIRECTORY } from "../archives.ts";
import { captureDeploymentStates } from "./deployment-states.ts";
import { archiveLocalRuns } from "./local-runs.ts";
import { computeRunKeyVectors } from "./run-keys.ts";

const RELEASED_COMMIT = "853e730";

if (process.argv[2] === undefined) throw new Error("Usage: main.ts CHECKOUT");
const checkout = resolve(process.argv[2]);
const commit = execFileSync("git", ["-C", checkout, "rev-parse", "HEAD"], { encoding: "utf8" });
if (!commit.startsWith(RELEASED_COMMIT)) {
  throw new Error(`CHECKOUT is at commit ${commit.trim()}; expected ${RELEASED_COMMIT}.`);
}

writeFileSync(
  join(FIXTURES_DIRECTORY, "run-keys.json"),
  `${JSON.stringify(await computeRunKeyVectors(checkout), null, 2)}\n`,
);
writeFileSync(
  join(FIXTURES_DIRECTORY, "deployment-states.json.gz"),
  gzipSync(JSON.stringify(await captureDeploymentStates(checkout))),
);
await archiveLocalRuns(checkout);
