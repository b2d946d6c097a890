// Generates and publishes a small dataset, with `rootlast init` and `rootlast run`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { prepareWorkerPython } from "../shared/adapters/python/environment.ts";
import { quoteShellWord } from "../shared/util/shell.ts";

const DEMO_DIRECTORY = ".rootlast/demo";

function runRootlast(...args: string[]): void {
  console.log(`$ npx rootlast ${args.join(" ")}`);
  const { status } = spawnSync(process.execPath, ["bin/rootlast.js", ...args], {
    stdio: "inherit",
  });
  if (status !== 0) process.exit(status ?? 1);
  console.log();
}

const isInitialized = existsSync(`${DEMO_DIRECTORY}/config.yaml`);
if (!isInitialized) runRootlast("init", "narrowband-baseline", DEMO_DIRECTORY);
runRootlast("run", DEMO_DIRECTORY, ...(isInitialized ? ["--fresh"] : []));

const { executable } = await prepareWorkerPython({ extras: [], requirements: "" });
const snippet = `import signal_dataset; print(signal_dataset.open("${DEMO_DIRECTORY}/dataset")[0].metadata)`;
console.log(`The dataset is in ${DEMO_DIRECTORY}/dataset. To plot it, or open it in Python:

  npx rootlast show ${DEMO_DIRECTORY}/dataset --png sheet.png
  ${quoteShellWord(executable)} -c ${quoteShellWord(snippet)}`);
