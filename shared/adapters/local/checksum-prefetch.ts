import { readFileSync } from "node:fs";
import { prefetchChecksum } from "./checksums.ts";
import type { BatchSpec } from "../../schema/batch.ts";
import type { Plan } from "../../schema/plan.ts";
import type { StoredObject } from "../../schema/receipt.ts";

const readJson = (path: string) => JSON.parse(readFileSync(path, "utf8"));

/**
 * Starts computing the checksums of each receipt's objects. Publication would compute them on one
 * core, and read them from disk once a dataset exceeds the page cache.
 */
export function createChecksumPrefetcher({ plan }: BatchSpec): (receiptUri: string) => void {
  let stagedPlan: Plan | undefined;
  return (receiptUri) => {
    try {
      const { output }: Plan = (stagedPlan ??= plan && readJson(plan.uri));
      const objects: StoredObject[] = readJson(receiptUri).objects ?? [];
      for (const { path } of objects) prefetchChecksum(`${output.uri}/${path}`);
    } catch {
      // Publication reads the remaining objects, and reports their errors.
    }
  };
}
