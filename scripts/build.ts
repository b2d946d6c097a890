// Usage: npm run build -- [cli] [types] [functions]. The default is all three targets.
import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build, type OutputFile } from "esbuild";
import { bundleScripts } from "./bundle.ts";
import { REPOSITORY, runCommand } from "./tools/install.ts";

const OUTPUT_DIRECTORY = join(REPOSITORY, "dist/js");
const ENTRY_POINTS = { cli: "cli/main.ts", client: "shared/client/index.ts" };
const NATIVE_PACKAGES = ["koffi"];

/** A running command imports chunks lazily, so the chunks of earlier builds are kept this long. */
const CHUNK_RETENTION_MS = 60 * 60 * 1000;

async function writeAtomically({ path, contents }: OutputFile): Promise<void> {
  const temporaryPath = `${path}.${process.pid}`;
  await writeFile(temporaryPath, contents);
  await rename(temporaryPath, path);
}

async function deleteExpiredChunks(): Promise<void> {
  for (const name of await readdir(OUTPUT_DIRECTORY)) {
    const stats = await stat(join(OUTPUT_DIRECTORY, name)).catch(() => undefined);
    if (stats && Date.now() - stats.mtimeMs > CHUNK_RETENTION_MS) {
      await rm(join(OUTPUT_DIRECTORY, name), { force: true });
    }
  }
}

async function buildCli(): Promise<void> {
  const outputFiles = await bundleScripts({
    entryPoints: ENTRY_POINTS,
    outdir: OUTPUT_DIRECTORY,
    external: NATIVE_PACKAGES,
  });
  // The `rootlast ui` server reads the browser assets from the directory of the chunks.
  const browserAssets = await build({
    absWorkingDir: REPOSITORY,
    entryPoints: { live: "cli/ui/browser/live.ts", style: "cli/ui/browser/style.css" },
    outdir: OUTPUT_DIRECTORY,
    bundle: true,
    format: "esm",
    minify: true,
    write: false,
  });
  outputFiles.push(...browserAssets.outputFiles);
  const isEntryPoint = ({ path }: OutputFile): boolean => path.endsWith(".cjs");
  await mkdir(OUTPUT_DIRECTORY, { recursive: true });
  // Entry points are written last, so that none imports a chunk that does not exist yet.
  await Promise.all(outputFiles.filter((file) => !isEntryPoint(file)).map(writeAtomically));
  await Promise.all(outputFiles.filter(isEntryPoint).map(writeAtomically));
  await deleteExpiredChunks();
}

const TARGETS: Record<string, () => unknown> = {
  cli: buildCli,
  types: () => runCommand("node_modules/.bin/tsc", ["--project", "tsconfig.types.json"]),
  functions: () => import("./build-functions.ts"),
};

const requestedNames = process.argv.slice(2);
for (const name of requestedNames.length > 0 ? requestedNames : Object.keys(TARGETS)) {
  const buildTarget = TARGETS[name];
  if (!buildTarget) {
    throw new Error(
      `Unknown target "${name}"; expected one of ${Object.keys(TARGETS).join(", ")}.`,
    );
  }
  await buildTarget();
}
