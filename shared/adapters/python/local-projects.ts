// Builds local projects into wheels, which pin their content.
import { existsSync, readdirSync, statSync } from "node:fs";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { sha256 } from "../../util/hash.ts";
import { withTemporaryDirectory } from "../local/temporary-directory.ts";
import { buildOnce, createStepRunner } from "./cache.ts";
import { createVirtualEnvironment } from "./environment.ts";
import { installUv } from "./uv.ts";

export interface Distribution {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** For a project, it excludes the description, so that a README does not affect it. */
  readonly contentSha256: string;
}

const GENERATED_NAME = /^\.|^(?:__pycache__|node_modules)$|\.egg-info$/;
/** A directory that contains one of these is a virtual environment or a dataset. */
const NON_SOURCE_MARKERS = ["pyvenv.cfg", "_rootlast"];
/** 1980-01-01, the earliest time in a zip archive. Build backends use it for every entry. */
const SOURCE_DATE_EPOCH = "315532800";

/** The path, change time and size of each file that a build could read. */
function listFileStamps(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (GENERATED_NAME.test(entry.name)) return [];
    if (entry.isDirectory()) {
      const isSource = !NON_SOURCE_MARKERS.some((name) => existsSync(join(path, name)));
      return isSource ? listFileStamps(path) : [];
    }
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    return `${path} ${stats?.ctimeNs} ${stats?.size}`;
  });
}

async function hashWheelContent(wheel: Uint8Array): Promise<string> {
  const { unzipSync } = await import("fflate");
  const digests = Object.entries(unzipSync(wheel)).flatMap(([name, bytes]) => {
    if (/\.dist-info\/(?:RECORD|WHEEL|licenses\/.*)$/.test(name)) return [];
    if (!name.endsWith(".dist-info/METADATA")) return `${name} ${sha256(bytes)}`;
    return new TextDecoder().decode(bytes).match(/^Requires-Dist:.*/gm) ?? [];
  });
  return sha256(digests.toSorted().join("\n"));
}

async function buildWheel(project: string, python: string, output: string): Promise<void> {
  await withTemporaryDirectory(async (directory) => {
    // Otherwise setuptools writes into the project, and reuses stale files from its build/.
    const DIST_EXTRA_CONFIG = join(directory, "setup.cfg");
    const settings = `[build]\nbuild_base=${directory}\n[egg_info]\negg_base=${directory}\n`;
    await writeFile(DIST_EXTRA_CONFIG, settings);
    const runStep = createStepRunner(
      {
        description: `a wheel of ${project}`,
        remedy: "Check that `uv build --wheel` succeeds there.",
      },
      project,
      { extraEnv: { DIST_EXTRA_CONFIG, SOURCE_DATE_EPOCH } },
    );
    const [uv, venv] = [await installUv(), join(directory, "venv")];
    await createVirtualEnvironment(runStep, uv, python, venv);
    const args = ["build", "--quiet", "--wheel", "--python", venv, "--out-dir", output];
    // Any changed file causes a rebuild, which needs no network once uv has the build backend.
    await runStep(uv, ...args, "--offline").catch(() => runStep(uv, ...args));
  });
}

/** Reads the distribution at `path`. A project is built, unless none of its files has changed. */
export async function readDistribution(path: string, python: string): Promise<Distribution> {
  if (!statSync(path).isDirectory()) {
    const bytes = await readFile(path);
    return { name: basename(path), bytes, contentSha256: sha256(bytes) };
  }
  const findWheel = async (directory: string): Promise<string> =>
    join(directory, (await readdir(directory)).find((name) => name.endsWith(".whl")) ?? "");
  const directory = await buildOnce({
    kind: "wheel",
    inputs: [path, python, listFileStamps(path)],
    description: `a wheel of ${path}`,
    remedy: "",
    quiet: true,
    async build(target) {
      await buildWheel(path, python, target);
      const digest = await hashWheelContent(await readFile(await findWheel(target)));
      await writeFile(join(target, "content.sha256"), digest);
    },
  });
  const wheel = await findWheel(directory);
  const contentSha256 = await readFile(join(directory, "content.sha256"), "utf8");
  return { name: basename(wheel), bytes: await readFile(wheel), contentSha256 };
}
