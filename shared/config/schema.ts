// The schemas of config blocks whose allowed values come from the registry.
import * as z from "zod";
import type { Registry } from "../extension/context.ts";
import { CommonBlocks, ExecutorBlock } from "../schema/config-blocks.ts";
import { createBlockSchema, createEnumSchema, Text, TextMap } from "../schema/config-values.ts";

export function createStorageBlock({ formats }: Registry) {
  const backends = Object.keys(formats).filter((name) => formats[name]?.recordType);
  return createBlockSchema({
    backend: createEnumSchema(backends).describe("The format. Default signal_dataset."),
    path: Text.describe("A gs:// prefix; locally also a directory, relative to the config."),
    schema: TextMap.describe(
      "For files and delta: the type of some or all columns, such as int64.",
    ),
  });
}
export type StorageBlock = z.infer<ReturnType<typeof createStorageBlock>>;

/** The blocks that every task accepts. */
export function createCommonSchema({ executors }: Registry) {
  const names = Object.entries(executors).flatMap(([name, { isUnnamed }]) =>
    isUnnamed ? [] : name,
  );
  const name = createEnumSchema(names).describe("Where the run executes.");
  const executor = ExecutorBlock.extend({ name: name.optional() });
  return CommonBlocks.extend({ executor: executor.optional() });
}

/** Every top-level key that some task accepts. */
export function createFullSchema(registry: Registry): z.ZodObject {
  return Object.values(registry.tasks).reduce<z.ZodObject>(
    (schema, task) => schema.extend(task.getConfigSchema(registry).shape),
    createCommonSchema(registry),
  );
}

/** The content of config.schema.json, for editors. It describes the input, not the parsed values. */
export function formatConfigJsonSchema(registry: Registry): string {
  const schema = z.toJSONSchema(createFullSchema(registry), { io: "input", target: "draft-7" });
  const description = "Any other top-level key is a setting of the generator.";
  return `${JSON.stringify({ title: "rootlast config", description, ...schema }, null, 2)}\n`;
}
