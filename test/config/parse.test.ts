import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { registry } from "../../shared/app/registry.ts";
import { parseInteger } from "../../shared/util/scalars.ts";
import { toJson, toYaml } from "../../shared/util/tree.ts";
import { parseYaml } from "../../shared/config/syntax/yaml.ts";
import { RunSpec } from "../../shared/schema/spec.ts";
import { validateConfig } from "../../shared/services/submit/validate-config.ts";
import { getRunKey } from "../../shared/domain/run/settings.ts";
import {
  expectValid,
  CONFIG_URI,
  createDeployment,
  listProblems,
  createSource,
} from "./fixtures.ts";

const SEEDED = { seed: 20270102, numRuns: 300 };

const BASE_YAML = `executor:
  dataproc:
    labels:
      team: signals
storage:
  path: gs://datasets/new
run:
  run_id: new
  num_samples: 100000
generator: untyped
band:
  low: 1000
  gain: 2.0
`;

async function getGeneratorSettings(yaml: string): Promise<string> {
  const { task } = (await expectValid(createSource(BASE_YAML.replace(/band:[^]*/, yaml)))).spec;
  return task.route === "generate" ? task.generator.settings : "";
}

function parseTree(text: string) {
  const parsed = parseYaml(text);
  if (Array.isArray(parsed)) throw new Error(JSON.stringify(parsed));
  return parsed.tree;
}

describe("equivalent serializations of a config", () => {
  const json = `{"$schema": "./config.schema.json",\n\t"executor": {"dataproc": {"labels": {"team": "signals"}}},\n\t"storage": {\n\t\t"path": "gs:\\/\\/datasets/new"},\n\t"band": {"gain": 2e0, "low": 1000},\n\t"generator":"untyped","run":{"run_id":"new","num_samples":100000}\n}`;
  test.each(
    Object.entries({
      "a byte-order mark and CRLF": `\ufeff${BASE_YAML.replaceAll("\n", "\r\n")}`,
      "CR alone": BASE_YAML.replaceAll("\n", "\r"),
      "comments and document markers": `# c\n---\n${BASE_YAML.replaceAll("\n", " # c\n")}---\n`,
      "JSON indented with tabs": json,
      "anchors and merges": `x-a: &a {low: 1, gain: 2.0}\nx-b: &b {gain: 9}\n${BASE_YAML.replace(/band:[^]*/, "band:\n  low: 1_000\n  <<: [*a, *b]\n")}`,
      "a trailing slash": BASE_YAML.replace("datasets/new", "datasets/new/"),
      "empty blocks": `${BASE_YAML}retry:\nscene:\n  # samples: 4\n`,
      "a count with an exponent": BASE_YAML.replace("100000", "1e5"),
      "a count with underscores": BASE_YAML.replace("100000", "100_000"),
      "a count with commas": BASE_YAML.replace("100000", "100,000"),
      "a count with a zero fraction": BASE_YAML.replace("100000", "100000.0"),
      "a count in quotes": BASE_YAML.replace("100000", '"100000"'),
      "a count in hex": BASE_YAML.replace("100000", "0x186A0"),
    }),
  )("%s", async (_, text) => {
    expect((await expectValid(createSource(text))).spec).toEqual(
      (await expectValid(createSource(BASE_YAML))).spec,
    );
  });
});

test("scalars keep their literal text, and a seed its exact value", async () => {
  const { spec } = await expectValid(
    createSource(`executor:
  dataproc:
    runtime_version: 3.0
    labels: {build: 1e3, "on": no}
    properties: {spark.a: 0.50, spark.b: 007, spark.c: True, spark.d: "a, b #c"}
job: {pyspark: "file:///a.py", args: [1.10, 0x1F, 2027-01-02]}
run: {run_id: 0012.50, seed: 18446744073709551617}`),
  );
  expect(spec).toMatchObject({
    run_id: "0012.50",
    labels: { build: "1e3", on: "no" },
    executor: {
      runtime_version: "3.0",
      properties: { "spark.a": "0.50", "spark.b": "007", "spark.c": "True", "spark.d": "a, b #c" },
    },
    task: { seed: "18446744073709551617", program: { args: ["1.10", "0x1F", "2027-01-02"] } },
  });
});

test("runtime_version 3.0 survives a round trip through JSON", async () => {
  const text = BASE_YAML.replace("labels:", "runtime_version: 3.0\n    labels:");
  const [fromYaml, fromJson] = await Promise.all(
    [text, JSON.stringify(parse(text))].map((variant) => expectValid(createSource(variant))),
  );
  expect(fromJson!.spec.executor).toEqual(fromYaml!.spec.executor);
  expect(getRunKey(fromJson!.spec, registry)).toBe(getRunKey(fromYaml!.spec, registry));
});

test("{date} needs no quotes, and ${date} gets a warning", async () => {
  const { spec, warnings } = await expectValid(
    createSource(
      'job: {pyspark: "file:///a.py", args: [--day, {date}]}\nrun:\n  run_id: a-${date}\n  seed: {date}',
    ),
  );
  expect(spec.task).toMatchObject({ seed: "20270102", program: { args: ["--day", "20270102"] } });
  expect(warnings).toEqual([expect.stringMatching(/ID is a-\$20270102. Only `{date}`/)]);
});

test("a block scalar may contain characters that are errors elsewhere", async () => {
  expect(await getGeneratorSettings("prompt: |\n  Example: “hi”\n\n  // why\n")).toBe(
    JSON.stringify({ prompt: "Example: “hi”\n\n// why\n" }),
  );
  const after = `${BASE_YAML}prompt: |\n  text\nname: “hi”\n`;
  expect(await listProblems(createSource(after))).toMatchObject([{ line: 16 }]);
});

test("a key of `run` at the top level gets a warning", async () => {
  expect((await expectValid(createSource(`${BASE_YAML}seed: 7\n`))).warnings).toEqual([
    "The top-level `seed` goes to the generator. rootlast reads `run.seed`.",
  ]);
});

test("settings keep the exact value and type of each number", async () => {
  expect(
    await getGeneratorSettings(
      "a: 9007199254740993\nb: 3.0\nc: 1e6\nd: .5\ne: 007\nf: no\ng: null\nh: '3'\ni: !!str 4",
    ),
  ).toBe(
    '{"a":9007199254740993,"b":3.0,"c":1000000.0,"d":0.5,"e":"007","f":"no","g":null,"h":"3","i":"4"}',
  );
});

test("all problems are reported together, in line order", async () => {
  const text = `executor:
  dataproc:
    project: other
    extra_packages:
      - tones.tar.gz
storage:
  path: gs://datasets/new
run:
  run_id: new
  num_sampels: 100
  shard_size: 2.5
channel:
  fading: raleigh
annotation:
  name: captions
  inference: {concurrency: 4}
`;
  const result = await validateConfig(createSource(text), createDeployment().context);
  const createLocation = (line: number, path: string) => ({ file: CONFIG_URI, line, path });
  expect(result).toMatchObject({
    run_id: "new",
    problems: [
      createLocation(3, "executor.dataproc.project"),
      createLocation(5, "executor.dataproc.extra_packages[0]"),
      createLocation(10, "run.num_sampels"),
      createLocation(11, "run.shard_size"),
      createLocation(13, "channel.fading"),
      createLocation(16, "annotation.inference.model"),
    ],
  });
});

test("overrides merge deeply, and their errors are not attributed to the file", async () => {
  const overrides = '{"run": {"seed": 9007199254740993}, "band": {"gain": 3.0}}';
  expect((await expectValid(createSource(BASE_YAML, { overrides }))).spec.task).toMatchObject({
    seed: "9007199254740993",
    generator: { settings: '{"band":{"gain":3.0,"low":1000}}' },
  });
  expect(
    await listProblems(createSource(BASE_YAML, { overrides: '{"run": {"num_samples": 0}}' })),
  ).toEqual([
    {
      file: "overrides",
      path: "run.num_samples",
      cause: expect.any(String),
      fix: expect.any(String),
    },
  ]);
});

test("a config with many errors gives a rejection that fits in a document", async () => {
  const keys = Array.from({ length: 100 }, (_, index) => `  \u001b${"k".repeat(900)}${index}: 1`);
  const problems = await listProblems(createSource(`retry:\n${keys.join("\n")}\n${BASE_YAML}`));
  expect(problems).toHaveLength(50);
  expect(problems[0]?.path).toMatch(/^retry\.\\u\{1b\}k+0$/);
});

describe("for any input", () => {
  const value = fc.jsonValue({ maxDepth: 3, stringUnit: "binary" });
  const settings = fc
    .dictionary(fc.string({ unit: "grapheme" }), value)
    .filter((mapping) => !/__proto__|"<<"/.test(JSON.stringify(mapping)));

  test("JSON and its YAML serialization parse to the original values", async () => {
    await fc.assert(
      fc.property(settings, (input) => {
        const expected = JSON.parse(JSON.stringify(input));
        const tree = parseTree(JSON.stringify(input));
        expect(JSON.parse(toJson(tree))).toEqual(expected);
        expect(parseTree(toYaml(tree))).toEqual(tree);
        const yaml = stringify(expected, {
          defaultStringType: "QUOTE_DOUBLE",
          doubleQuotedAsJSON: true,
        });
        expect(JSON.parse(toJson(parseTree(yaml)))).toEqual(expected);
      }),
      SEEDED,
    );
  });

  test("an integer is exact in each supported notation", async () => {
    await fc.assert(
      fc.property(fc.bigInt(0n, 2n ** 128n), (n) => {
        const grouped = n.toLocaleString("en-US");
        const digits = String(n);
        const scientific = `${digits[0]}.${digits.slice(1)}e+${digits.length - 1}`;
        const notations = [
          digits,
          grouped,
          grouped.replaceAll(",", "_"),
          `${n}.0`,
          scientific,
          `0x${n.toString(16)}`,
        ];
        expect(notations.map(parseInteger)).toEqual(notations.map(() => n));
      }),
      SEEDED,
    );
  });

  const { context } = createDeployment();
  async function expectSpecOrProblems(text: string): Promise<void> {
    const result = await validateConfig(createSource(text), context);
    if ("problems" in result) {
      expect(result.problems).not.toEqual([]);
      expect(result.problems.filter(({ cause, fix }) => cause === "" || fix === "")).toEqual([]);
    } else {
      expect(getRunKey(RunSpec.parse(result.spec), registry)).toMatch(/^[a-z]/);
    }
  }

  test("a corrupt text gives a spec or problems, and never an exception", async () => {
    const fragments = fc.oneof(
      fc.constantFrom(..."\t\n\r\0 :-[]{}&*!|>?'\"#%@,".split(""), "<<: ", "---\n", "? "),
      fc.string(),
    );
    const edit = fc.tuple(fc.nat(BASE_YAML.length), fc.nat(6), fragments);
    await fc.assert(
      fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) =>
        expectSpecOrProblems(
          edits.reduce(
            (text, [offset, deleteCount, inserted]) =>
              text.slice(0, offset) + inserted + text.slice(offset + deleteCount),
            BASE_YAML,
          ),
        ),
      ),
      SEEDED,
    );
  });

  test("any value under any key gives a spec or problems, and never an exception", async () => {
    const paths = fc.constantFrom(
      ..."executor executor.name executor.dataproc executor.dataproc.properties executor.dataproc.secret_properties executor.dataproc.extra_packages executor.dataproc.ttl executor.dataproc.labels storage storage.path run run.seed run.run_id retry generator projections requirements annotation annotation.name annotation.inference annotation.settings annotation.dataproc job job.args job.jars scene constructor".split(
        " ",
      ),
    );
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.tuple(paths, value), { minLength: 1, maxLength: 3 }),
        (changes) => {
          const config = JSON.parse(
            toJson(
              parseTree(BASE_YAML.replace("untyped", "narrowband").replace(/band:\n[^]*/, "")),
            ),
          );
          for (const [path, replacement] of changes) {
            const [top = "", ...inner] = path.split(".");
            const nested = inner.reduceRight((child, key) => ({ [key]: child }), replacement);
            config[top] = inner.length === 0 ? nested : Object.assign({}, config[top], nested);
          }
          return expectSpecOrProblems(JSON.stringify(config));
        },
      ),
      SEEDED,
    );
  });
});
