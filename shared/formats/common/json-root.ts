// For formats whose root is one JSON document, with the provenance in `metadata.rootlast`.
import * as z from "zod";
import type { DocumentReader, OutputLayout } from "../../extension/output-format.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import { Provenance } from "../../schema/output.ts";
import { PermanentError } from "../../util/errors.ts";
import { tryParseJson } from "../../util/json.ts";

export const ROOT_PATH = "root.json";

const RootMetadata = z.object({ metadata: z.object({ rootlast: Provenance }) });
const RootFormat = z.object({ format: z.string() });

/** Undefined for a root that rootlast did not write. */
export function parseProvenance(root: Uint8Array): Provenance | undefined {
  return tryParseJson(RootMetadata, root)?.metadata.rootlast;
}

/** Reads `root.json` with `schema`, unless its `format` field is not `format`. */
export async function readRootDocument<T>(
  reader: DocumentReader,
  format: string,
  schema: z.ZodType<T>,
): Promise<{ value: T; bytes: Uint8Array } | undefined> {
  const root = await reader.read({ path: ROOT_PATH }, RootFormat);
  return root?.value.format === format ? reader.read({ path: ROOT_PATH }, schema) : undefined;
}

/** Idempotent. Returns `uri`, and throws `PermanentError` if another root is stored there. */
export async function writeRoot(
  uri: string,
  root: Uint8Array,
  ifGeneration: string | null,
  objects: ObjectStore,
): Promise<string> {
  if (await objects.write(uri, root, ifGeneration)) return uri;
  const existing = await objects.read(uri);
  if (existing === undefined) {
    throw new Error(
      `Conditional write of ${uri} failed its precondition, but the following read found no object.`,
    );
  }
  if (Buffer.compare(existing.bytes, root) === 0) return uri;
  throw new PermanentError(`Another writer has published ${uri}.`, "Move that dataset.");
}

export function createJsonRoot(
  outputUri: string,
  rootPath: string,
): Pick<OutputLayout, "rootPath" | "commit" | "readRoot"> {
  const uri = `${outputUri}/${rootPath}`;
  return {
    rootPath,

    commit: (root, objects, replacement) =>
      writeRoot(uri, root, replacement?.previous?.generation ?? null, objects),

    async readRoot(objects) {
      const content = await objects.read(uri);
      return content && { ...content, uri, provenance: parseProvenance(content.bytes) };
    },
  };
}
