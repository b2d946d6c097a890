import { readFileSync } from "node:fs";
import { Validator } from "@cfworker/json-schema";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { getConfigJsonSchema } from "../../shared/client/templates.ts";
import { TEMPLATES } from "../../shared/config/templates.ts";

const readText = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const schema = JSON.parse(readText("config.schema.json"));

function listKeys(node: { properties?: object; items?: object }): string[] {
  const itemKeys = node.items ? listKeys(node.items) : [];
  return Object.entries(node.properties ?? {})
    .flatMap(([key, child]) => [key, ...listKeys(child)])
    .concat(itemKeys);
}

test("config.schema.json is current; `npm run schema` writes it", async () => {
  expect(schema).toEqual(JSON.parse(await getConfigJsonSchema()));
});

test("an editor accepts the template and the examples, and reports an unknown key", () => {
  const validator = new Validator(schema, { defaultDraft: "7" });
  const examples = [
    "projections",
    "annotate",
    "dataproc",
    "jobs/catalog",
    "jobs/jvm-opentelemetry",
  ];
  for (const text of [
    ...[...TEMPLATES.values()].map((template) => template("demo")["config.yaml"]),
    ...examples.map((name) => readText(`examples/${name}.yaml`)),
  ]) {
    expect(validator.validate(parse(text)).errors).toEqual([]);
  }
  expect(validator.validate({ run: { num_sampels: 1 } }).valid).toBe(false);
});

test("the reference names every key", () => {
  const reference = readText("docs/config.md") + readText("docs/transform.md");
  const keys = listKeys(schema);
  expect(keys).toContain("api_key_secret");
  expect(keys.filter((key) => !new RegExp(`[\`.]${key}[\`.]`).test(reference))).toEqual([]);
});
