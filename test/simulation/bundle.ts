import { mkdtemp, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";

/** Sets `WORK_IDS_PER_BLOCK` to 2, so that a run with a few shards spans several blocks. */
const smallBlocksPlugin: Plugin = {
  name: "small blocks",
  setup(bundler) {
    bundler.onLoad({ filter: /schema.block\.ts$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      const contents = source.replace(/(WORK_IDS_PER_BLOCK =) \d+/, "$1 2");
      if (contents === source) throw new Error(`${path} does not define WORK_IDS_PER_BLOCK.`);
      return { contents, loader: "ts" };
    });
  },
};

/**
 * Bundles the simulation and imports it. Unbundled, a dynamic import in the services performs file I/O,
 * which makes the schedule nondeterministic. In a bundle it is an already resolved promise.
 */
export async function loadSimulation(): Promise<typeof import("./simulate.ts")> {
  const directory = await mkdtemp(join(import.meta.dirname, "../../node_modules/.simulation-"));
  const outfile = join(directory, "simulate.mjs");
  try {
    const entryPoints = [join(import.meta.dirname, "simulate.ts")];
    const banner = {
      js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);',
    };
    await build({
      entryPoints,
      outfile,
      bundle: true,
      format: "esm",
      platform: "node",
      banner,
      plugins: [smallBlocksPlugin],
    });
    return await import(outfile);
  } finally {
    await rm(directory, { recursive: true });
  }
}
