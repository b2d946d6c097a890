import { defineConfig } from "vitest/config";

function defineProject(name: string, options = {}) {
  return {
    extends: true as const,
    test: { name, include: [`test/${name}/**/*.test.ts`], ...options },
  };
}

export default defineConfig({
  test: {
    env: {
      // Google's clients would otherwise look for credentials at the metadata address.
      METADATA_SERVER_DETECTION: "none",
      NO_GCE_CHECK: "true",
      // With `rootlast` on the PATH, the commands that the CLI suggests start with that word.
      PATH: `${import.meta.dirname}/test/bin:${process.env.PATH}`,
    },
    // These limits only catch a hang, so they are far above what a slow machine needs.
    testTimeout: 180_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 120_000, interval: 25 } },
    maxWorkers: "100%",
    projects: [
      defineProject("unit", {
        include: [
          "test/{config,domain,formats,functions,schema,scripts,services,tasks,util}/**/*.test.ts",
        ],
        isolate: false,
      }),
      defineProject("adapters", { include: ["test/{adapters,executors}/**/*.test.ts"] }),
      defineProject("simulation"),
      defineProject("cli", { globalSetup: "test/cli/setup.ts" }),
      defineProject("stored", { globalSetup: "test/cli/setup.ts" }),
      defineProject("docs", { globalSetup: "test/cli/setup.ts" }),
      // These often wait for a server, so two workers for each core keep the cores busy.
      defineProject("cloud", {
        maxWorkers: "200%",
        sequence: { groupOrder: 1 },
        testTimeout: 600_000,
        hookTimeout: 1_200_000,
      }),
    ],
  },
});
