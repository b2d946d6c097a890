// Builds dist/functions, the directory that Terraform deploys.
import { execFileSync } from "node:child_process";
import { copyFile, mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import rootManifest from "../package.json" with { type: "json" };
import { bundleModules } from "./bundle.ts";
import { REPOSITORY } from "./tools/install.ts";

const OUTPUT_DIRECTORY = join(REPOSITORY, "dist/functions");
const FRAMEWORK = "@google-cloud/functions-framework";

const outputFiles = await bundleModules({
  entryPoints: ["functions/index.ts"],
  outdir: OUTPUT_DIRECTORY,
  // With an .mjs entry point, the framework skips its search for the package's `type` field.
  outExtension: { ".js": ".mjs" },
  external: [FRAMEWORK],
});

await rm(OUTPUT_DIRECTORY, { recursive: true, force: true });
await mkdir(OUTPUT_DIRECTORY, { recursive: true });
await Promise.all(outputFiles.map(({ path, contents }) => writeFile(path, contents)));

const manifest = {
  name: "rootlast-functions",
  version: rootManifest.version,
  private: true,
  main: "index.mjs",
  // An empty script disables the build step of Google's buildpack.
  scripts: { "gcp-build": "" },
  dependencies: { [FRAMEWORK]: rootManifest.dependencies[FRAMEWORK] },
};
await writeFile(join(OUTPUT_DIRECTORY, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);

// npm prunes the repository's lock file to the framework's dependencies and keeps their versions.
await copyFile(join(REPOSITORY, "package-lock.json"), join(OUTPUT_DIRECTORY, "package-lock.json"));
execFileSync("npm", [
  "install",
  "--package-lock-only",
  "--omit-lockfile-registry-resolved",
  "--prefer-offline",
  "--no-audit",
  `--prefix=${OUTPUT_DIRECTORY}`,
]);
