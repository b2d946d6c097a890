import { crc32c } from "node:zlib";
import type { ObjectInfo } from "../../shared/ports/object-store.ts";
import type { PortCall } from "./intercept.ts";
import { getPublishedUri } from "./spark.ts";
import type { SimulationState } from "./state.ts";

type InjectedBug = (call: PortCall, state: SimulationState) => Promise<unknown>;

function overrideMethod(name: string, override: InjectedBug): InjectedBug {
  return (call, state) => (call.name === name ? override(call, state) : call.perform());
}

/** Port contract violations. Each must cause an invariant violation, which tests the checker. */
export const INJECTED_BUGS = {
  "a commit ignores its preconditions": overrideMethod("documents.commit", ({ args, perform }) =>
    perform([args[0].map((write: object) => ({ ...write, ifRevision: undefined }))]),
  ),
  "a write ignores its precondition": overrideMethod(
    "objects.write",
    async ({ args }, { objects }) => objects.put(args[0], args[1]),
  ),
  "a move keeps its source": overrideMethod("objects.move", async ({ args }, { objects }) => {
    const source = objects.all.get(args[0]);
    return source !== undefined && Boolean(objects.put(args[1], source.bytes));
  }),
  "a listing omits receipts": overrideMethod("objects.list", async ({ args, perform }) =>
    args[0].includes("/receipts/") ? undefined : perform(),
  ),
  "a listing returns a corrupt object's original checksum": overrideMethod(
    "objects.list",
    async ({ perform }, { objects, corruptUris }) =>
      (await perform())?.map((info: ObjectInfo) => {
        if (!corruptUris.has(getPublishedUri(info.uri))) return info;
        return { ...info, crc32c: async () => crc32c(`r${objects.text(info.uri)?.slice(1)}`) };
      }),
  ),
  "a running batch is reported as succeeded": overrideMethod("batches.get", async ({ perform }) => {
    const status = await perform();
    return status?.state === "running" ? { ...status, state: "succeeded" } : status;
  }),
  "a cancel has no effect": overrideMethod("batches.cancel", async () => {}),
  "a run event is discarded": overrideMethod("bus.publishEvent", async () => {}),
  "the sweep's query returns no runs": overrideMethod(
    "documents.query",
    async ({ args, perform }) => (args[0].where?.[0]?.field[0] === "owes" ? [] : perform()),
  ),
} satisfies Record<string, InjectedBug>;
