// Config validation against the real worker, as in `rootlast validate`.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import { createDirectEnvironment, createLocalEnvironment } from "../../shared/app/environments.ts";
import { inspector } from "../../shared/app/wiring.ts";
import { TEMPLATES } from "../../shared/config/templates.ts";
import {
  expectValid,
  createContextIn,
  buildDataprocConfig,
  createDeployment,
  GENERATE,
  listProblems,
  createSource,
} from "../config/fixtures.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const REPOSITORY = join(import.meta.dirname, "../..");
const BASELINE = TEMPLATES.get("narrowband-baseline")!("demo")["config.yaml"];

function createLocalContext(createEnvironment = createLocalEnvironment) {
  const environment = createEnvironment(createTemporaryDirectory());
  return {
    ...createContextIn(environment),
    objects: createFileStore(),
    inspector,
  };
}

function createSourceWithGenerator(generator: string, config: object) {
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, "g.py"), generator);
  return createSource(
    { ...config, generator: "./g.py:generate" },
    { uri: join(directory, "config.yaml") },
  );
}

const examples = readdirSync(join(REPOSITORY, "examples"), { recursive: true, encoding: "utf8" });

test.each(examples.filter((name) => name.endsWith(".yaml")))(
  "examples/%s is valid",
  async (name) => {
    const uri = join(REPOSITORY, "examples", name);
    const text = readFileSync(uri, "utf8");
    const context = createLocalContext(
      text.includes("name: local") ? createLocalEnvironment : createDirectEnvironment,
    );
    expect(await listProblems(createSource(text, { uri }), context, true)).toEqual([]);
  },
);

test("the reference's configs are valid", async () => {
  const blocks = readFileSync(join(REPOSITORY, "docs/config.md"), "utf8").matchAll(
    /```yaml\n([^`]+)```/g,
  );
  const text = [...blocks].map(([, block]) => block).join("");
  const { spec } = await expectValid(
    createSource(text, { uri: "/project/config.yaml" }),
    createLocalContext(),
  );
  expect(spec.task).toMatchObject({ projections: [{ name: "iq" }, { name: "spectrogram" }] });
});

test("the real worker's schemas accept the baseline, and reject invalid settings", async () => {
  const { description } = await inspector.inspect([], []);
  const cloudContext = createDeployment(description).context;
  const overrides = JSON.stringify(buildDataprocConfig({}));
  expect(await listProblems(createSource(BASELINE, { overrides }), cloudContext)).toEqual([]);

  const quoted = BASELINE.replace("4096", '"4096"')
    .replace("[5, 30]", '["5", "3e1"]')
    .replace("label:\n", "label:\n  interferers: no\n");
  expect(await listProblems(createSource(quoted, { overrides }), cloudContext)).toEqual([]);
  expect(
    await listProblems(createSource(quoted, { uri: "/project/config.yaml" }), createLocalContext()),
  ).toEqual([]);

  const invalid = BASELINE.replace("samples: 4096", "smaples: 4096")
    .replace("[bpsk,", "[bspk,")
    .replace("[5, 30]", "[5, high]");
  const findLineNumber = (text: string) =>
    invalid.split("\n").findIndex((line) => line.includes(text)) + 1;
  const expected = [
    { path: "scene.smaples", line: findLineNumber("smaples"), fix: "Did you mean `samples`?" },
    { path: "emitter.modulations[0]", line: findLineNumber("bspk"), fix: "Did you mean `bpsk`?" },
    { path: "channel.snr_db[1]", line: findLineNumber("[5, high]") },
  ];
  expect(await listProblems(createSource(invalid, { overrides }), cloudContext)).toMatchObject(
    expected,
  );
  expect(
    await listProblems(
      createSource(invalid, { uri: "/project/config.yaml" }),
      createLocalContext(),
    ),
  ).toMatchObject(expected);
});

test("user code is validated locally if it is importable, and otherwise by the driver", async () => {
  const typedGenerator =
    "import dataclasses\n@dataclasses.dataclass\nclass S:\n  gain: int = 1\ndef generate(settings: S, index, rng): ...\n";
  const dataprocConfig = buildDataprocConfig({}, { ...GENERATE, gian: 2 });
  const directContext = createLocalContext(createDirectEnvironment);

  expect(
    await listProblems(
      createSourceWithGenerator(typedGenerator, dataprocConfig),
      directContext,
      true,
    ),
  ).toMatchObject([{ path: "gian", fix: "Did you mean `gain`?" }]);
  expect(
    await listProblems(
      createSourceWithGenerator("def generate(:", dataprocConfig),
      directContext,
      true,
    ),
  ).toMatchObject([{ path: "generator" }]);

  const unimportableGenerator = `import only_in_the_image\n${typedGenerator}`;
  const { skippedChecks } = await expectValid(
    createSourceWithGenerator(unimportableGenerator, dataprocConfig),
    directContext,
    true,
  );
  expect(skippedChecks).toContainEqual(
    expect.stringMatching(/driver checks .* cannot be imported/),
  );
  expect(
    await listProblems(
      createSourceWithGenerator(unimportableGenerator, GENERATE),
      createLocalContext(),
    ),
  ).toMatchObject([{ path: "generator" }]);
});
