import type { Registry } from "../../extension/context.ts";
import type { AttemptEntry } from "../../schema/block.ts";
import { Receipt, type StoredObject, type WorkError } from "../../schema/receipt.ts";
import type { Run } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { sha256 } from "../../util/hash.ts";
import { parseJson, type ParseResult } from "../../util/json.ts";
import { createTableConfig } from "../run/batch-plan.ts";
import { getCodeId } from "../run/identity.ts";
import type { AttemptId } from "./progress.ts";

type ReceiptValidator = (id: AttemptId, bytes: Uint8Array) => ParseResult<AttemptEntry>;

/** The validator checks a receipt against the run, and against the `id` in its object's name. */
export function createReceiptValidator(run: Run, registry: Registry): ReceiptValidator {
  const layout = registry.getLayout(run);
  const shards = registry.getTask(run.spec).listShards(run.spec.output);
  const codeIds = new Set(run.codes.map(getCodeId));
  const hasTable = createTableConfig(run.spec, registry) !== undefined;
  return (id, bytes) => {
    if (layout === undefined) return { error: "the run has no work IDs" };
    const parsed = parseJson(Receipt, bytes);
    if ("error" in parsed) return parsed;
    const receipt = parsed.value;
    const { counters } = receipt;
    const { plan_version = 1 } = run.spec;
    if (receipt.version !== plan_version) {
      return { error: `it has version ${receipt.version} where the plan has ${plan_version}` };
    }
    if (receipt.run_key !== run.run_key) return { error: "it is for another run" };
    if (receipt.work_id !== formatWorkId(id.index) || receipt.attempt !== id.attempt) {
      return { error: "its work ID and attempt are not those in its name" };
    }
    const code = getCodeId(receipt.code);
    if (!codeIds.has(code)) return { error: "it names code that the run does not use" };
    if (receipt.status === "failure") {
      return { value: { error: computeErrorSignature(receipt.error), counters } };
    }

    const shard = shards.get(id.index);
    if (
      layout.oneRecordPerSample &&
      "sampleCount" in shard &&
      receipt.record_count !== shard.sampleCount
    ) {
      return {
        error: `it has ${receipt.record_count} records where the plan has ${shard.sampleCount}`,
      };
    }
    const schema = hasTable ? receipt.table?.schema_version : undefined;
    if (hasTable && schema === undefined) return { error: "it has no table.schema_version" };
    const paths = receipt.objects.map(({ path }) => path);
    const owner = layout.getOwnerKey(receipt.work_id, receipt.attempt);
    const attemptsPrefix = layout.dataDirectory?.attemptsPrefix ?? "";
    const foreignPath = paths.find((path) => layout.getPathOwner(attemptsPrefix + path) !== owner);
    if (foreignPath !== undefined) {
      return { error: `${JSON.stringify(foreignPath)} is not its own object` };
    }
    const expectedCount =
      layout.objectsPerAttempt === undefined
        ? Math.max(paths.length, Math.sign(receipt.record_count))
        : layout.objectsPerAttempt * Math.sign(receipt.record_count);
    if (paths.length !== expectedCount || new Set(paths).size !== expectedCount) {
      return { error: "it omits an object, or lists one twice" };
    }
    const objects = receipt.objects.toSorted(compareByPath);
    const digests = { sizes: digestSizes(objects), checksums: digestChecksums(objects) };
    const table = { schema, profile: receipt.table?.profile };
    return { value: { records: receipt.record_count, ...digests, code, counters, ...table } };
  };
}

export function compareByPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1;
}

/** Both digests require `objects` to be sorted with `compareByPath`. */
export function digestSizes(objects: readonly Omit<StoredObject, "crc32c">[]): string {
  return sha256(objects.map(({ path, size }) => `${size} ${path}\n`).join("")).slice(0, 12);
}

export function digestChecksums(objects: readonly StoredObject[]): string {
  return sha256(objects.map(({ crc32c }) => crc32c).join()).slice(0, 16);
}

/** Ignores numbers and the input's location, in which instances of one error usually differ. */
function computeErrorSignature({ kind, message, location = "" }: WorkError): string {
  const cause = message.replace(location, "");
  return sha256(`${kind} ${cause.replaceAll(/[0-9a-f]*\d[0-9a-f]*/g, "")}`).slice(0, 8);
}
