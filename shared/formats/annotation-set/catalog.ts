// A set becomes visible when the dataset's catalog lists its root.
import * as z from "zod";
import type { ObjectReference } from "../../extension/output-format.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { ObjectContent, ObjectStore } from "../../ports/object-store.ts";
import { retryOnConflict } from "../../util/concurrency.ts";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeCompactJson, tryParseJson } from "../../util/json.ts";
import { formatCommand } from "../../util/shell.ts";

/** References the catalog's current revision. It is updated by compare-and-swap. */
export const CATALOG_POINTER_PATH = "annotations/catalog.json";

export const REVISIONS_PREFIX = "annotations/catalogs/";

export const CatalogPointer = z.object({
  revision: z.object({ path: z.string().regex(/^annotations\/catalogs\/[0-9a-f]{64}\.json$/) }),
});

export const Catalog = z.object({
  sets: z.record(z.string(), z.looseObject({ path: z.string(), stored_bytes: z.int() })),
});
type Catalog = z.infer<typeof Catalog>;

interface CatalogEntry {
  readonly datasetUri: string;
  readonly name: string;
  readonly rootPath: string;
}

/** Throws `PermanentError` if the catalog is corrupt, or maps `name` to another root and not `isReplacing`. */
export async function readCatalog(
  { datasetUri, name, rootPath }: CatalogEntry,
  objects: ObjectStore,
  isReplacing: boolean,
): Promise<{ catalog: Catalog; generation: string | null; root: ObjectReference | undefined }> {
  const parseDocument = <T>(schema: z.ZodType<T>, content: ObjectContent | undefined): T => {
    const value = content && tryParseJson(schema, content.bytes);
    if (value) return value;
    const remedy = `Restore it; \`${formatCommand("verify", datasetUri)}\` lists the corrupt objects.`;
    throw new PermanentError(`The annotation catalog of ${datasetUri} is corrupt.`, remedy);
  };
  const pointer = await objects.read(`${datasetUri}/${CATALOG_POINTER_PATH}`);
  if (pointer === undefined) return { catalog: { sets: {} }, generation: null, root: undefined };
  const { revision } = parseDocument(CatalogPointer, pointer);
  const catalog = parseDocument(Catalog, await objects.read(`${datasetUri}/${revision.path}`));
  const root = Object.hasOwn(catalog.sets, name) ? catalog.sets[name] : undefined;
  if (root && root.path !== rootPath && !isReplacing) {
    const message = `${datasetUri} already has another annotation set named ${name}.`;
    throw new PermanentError(message, "Choose another annotation.name.");
  }
  return { catalog, generation: pointer.generation, root };
}

/** Returns false if the pointer's generation is no longer `generation`. */
export async function writeCatalog(
  datasetUri: string,
  sets: Catalog["sets"],
  generation: string | null,
  objects: ObjectStore,
): Promise<boolean> {
  const revision = encodeCompactJson({ sets });
  const path = `${REVISIONS_PREFIX}${sha256(revision)}.json`;
  await writeIfAbsent(objects, `${datasetUri}/${path}`, revision);
  const pointer = encodeCompactJson({ revision: { path, generation: null } });
  return (
    (await objects.write(`${datasetUri}/${CATALOG_POINTER_PATH}`, pointer, generation)) !==
    undefined
  );
}

/** Maps the entry's name to `root`. Idempotent. */
export function updateCatalog(
  entry: CatalogEntry,
  root: ObjectReference,
  objects: ObjectStore,
  isReplacing: boolean,
): Promise<void> {
  return retryOnConflict(`${entry.datasetUri}/${CATALOG_POINTER_PATH}`, async () => {
    const current = await readCatalog(entry, objects, isReplacing);
    if (current.root?.path === root.path && current.root.stored_bytes === root.stored_bytes)
      return undefined;
    const sets = { ...current.catalog.sets, [entry.name]: { ...root, generation: null } };
    return (await writeCatalog(entry.datasetUri, sets, current.generation, objects))
      ? undefined
      : "conflict";
  });
}
