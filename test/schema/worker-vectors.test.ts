import { expect, test } from "vitest";
import * as z from "zod";
import { Plan } from "../../shared/schema/plan.ts";
import { EndMarker, MAX_RECEIPT_BYTES, Receipt, WorkError } from "../../shared/schema/receipt.ts";
// worker/tests/contract/test_contract.py checks the Python models against the same file.
import vectors from "../../worker/tests/vectors.json" with { type: "json" };

/** Returns the dotted path of every field, looking through unions and containers. */
function collectFieldPaths(jsonSchema: unknown, prefix: string): string[] {
  if (typeof jsonSchema !== "object" || jsonSchema === null) return [];
  return Object.entries(jsonSchema).flatMap(([keyword, value]) =>
    keyword === "properties"
      ? Object.entries(value).flatMap(([name, field]) => [
          prefix + name,
          ...collectFieldPaths(field, `${prefix}${name}.`),
        ])
      : collectFieldPaths(value, prefix),
  );
}

function listFieldPaths(schema: z.ZodType): string[] {
  return [...new Set(collectFieldPaths(z.toJSONSchema(schema, { io: "input" }), ""))].sort();
}

test("the vectors list every field of the plan, the receipt and the end marker", () => {
  expect(vectors.fields).toEqual({
    // Each task type's other fields are in `task_fields`. The worker ignores these two of `code`.
    plan: listFieldPaths(Plan).filter(
      (path) => !/^(task\.(?!route$)|code\.(lock|program_files))/.test(path),
    ),
    receipt: listFieldPaths(Receipt),
    end_marker: listFieldPaths(EndMarker),
  });
});

test("the vectors list every field of each task type that the worker runs", () => {
  const entries = Plan.shape.task.options
    .map((task) => [task.shape.route.value, listFieldPaths(task)] as const)
    .filter(([taskType]) => taskType !== "job" && taskType !== "splits");
  expect(vectors.task_fields).toEqual(Object.fromEntries(entries));
});

test.each(vectors.valid_changes)("plan vector %# round-trips", (overrides) => {
  const plan = { ...vectors.plan, ...overrides };
  expect(Plan.parse(plan)).toEqual(plan);
});

test.each(vectors.invalid_changes)("a plan with %j is invalid", (overrides) => {
  expect(Plan.safeParse({ ...vectors.plan, ...overrides }).success).toBe(false);
});

test("the receipt and end marker vectors round-trip", () => {
  expect(Receipt.array().parse(vectors.receipts)).toEqual(vectors.receipts);
  expect(EndMarker.array().parse(vectors.end_markers)).toEqual(vectors.end_markers);
});

test("the limits and error kinds equal those of the schemas", () => {
  const { kind, message, traceback, output } = WorkError.shape;
  expect(vectors.error_kinds).toEqual(kind.options);
  expect(vectors.max_receipt_bytes).toBe(MAX_RECEIPT_BYTES);
  expect(vectors.text_limits).toEqual({
    message: message.maxLength,
    traceback: traceback.maxLength,
    output: output.unwrap().maxLength,
  });
});
