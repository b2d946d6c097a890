// The esbuild options shared by the functions, the CLI and the client.
import { build, type BuildOptions, type OutputFile, type Plugin } from "esbuild";
import { REPOSITORY } from "./tools/install.ts";

const GOOGLE_PACKAGE = /^(@google-cloud\/|@grpc\/|google-)/;
const COMMON_OPTIONS = {
  absWorkingDir: REPOSITORY,
  bundle: true,
  platform: "node",
  target: "node26",
  // Identifiers are not minified, so stack traces stay readable.
  minifyWhitespace: true,
  minifySyntax: true,
} satisfies BuildOptions;

/** Node exposes a CommonJS package's named exports to `import()`; esbuild exposes only `default`. */
const namedExportsPlugin: Plugin = {
  name: "named-exports",
  setup(bundler) {
    bundler.onResolve({ filter: GOOGLE_PACKAGE }, ({ path, kind, importer }) =>
      kind === "entry-point" || (kind === "dynamic-import" && importer.endsWith(".ts"))
        ? { path, namespace: "named" }
        : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "named" }, async ({ path }) => {
      const names = Object.keys(await import(path)).filter((name) => /^[a-z]\w*$/i.test(name));
      return { contents: `export { ${names.join(", ")} } from "${path}";`, resolveDir: REPOSITORY };
    });
  },
};

export async function bundleModules(options: BuildOptions): Promise<OutputFile[]> {
  const { outputFiles } = await build({
    ...COMMON_OPTIONS,
    // Each Google client becomes a chunk that is parsed only by a process that imports it.
    splitting: true,
    format: "esm",
    plugins: [namedExportsPlugin],
    // Bundled CommonJS packages call `require` for built-in modules.
    banner: {
      js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url),__dirname=import.meta.dirname;',
    },
    ...options,
    write: false,
  });
  return outputFiles;
}

/**
 * Writes each entry point as one CommonJS file, whose modules are evaluated on first import. With
 * the compile cache, that starts in half the time of a hundred ES module chunks. Google's clients
 * are too large for it, so they are separate modules.
 */
export async function bundleScripts(
  options: BuildOptions & { outdir: string },
): Promise<OutputFile[]> {
  const libraries: Record<string, string> = {};
  const librariesPlugin: Plugin = {
    name: "libraries",
    setup(bundler) {
      bundler.onResolve({ filter: GOOGLE_PACKAGE }, ({ path }) => {
        const name = path.replaceAll(/\W+/g, "_");
        libraries[name] = path;
        return { path: `./${name}.js`, external: true };
      });
    },
  };
  const { outputFiles } = await build({
    ...COMMON_OPTIONS,
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    plugins: [librariesPlugin],
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "__moduleUrl" },
    banner: {
      js: '"use strict";const __moduleUrl=require("node:url").pathToFileURL(__filename).href;',
    },
    ...options,
    write: false,
  });
  return [
    ...(await bundleModules({ entryPoints: libraries, outdir: options.outdir })),
    ...outputFiles,
  ];
}
