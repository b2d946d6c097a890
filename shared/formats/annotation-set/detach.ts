import type { ServiceContext } from "../../extension/context.ts";
import type { Detachment } from "../../extension/output-format.ts";
import { deleteContained, filterContained } from "../../ports/delete-files.ts";
import { listObjects } from "../../ports/object-operations.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";
import {
  Catalog,
  CATALOG_POINTER_PATH,
  CatalogPointer,
  REVISIONS_PREFIX,
  writeCatalog,
} from "./catalog.ts";
import { getAnnotationSetPrefix } from "./reader.ts";

/** A set that another program published is unlisted, but its files and revisions are kept. */
export async function prepareCatalogDetach(
  datasetUri: string,
  setNames: readonly string[],
  ownPrefixes: ReadonlySet<string>,
  context: Pick<ServiceContext, "objects" | "log">,
): Promise<Detachment> {
  const { objects, log } = context;
  const isForeignSet = (name: string): boolean => !ownPrefixes.has(getAnnotationSetPrefix(name));
  const obsoletePaths: string[] = [];
  for (const { uri } of await listObjects(objects, [`${datasetUri}/${REVISIONS_PREFIX}`])) {
    const content = /\/[0-9a-f]{64}\.json$/.test(uri) && (await objects.read(uri));
    if (!content || !uri.endsWith(`/${sha256(content.bytes)}.json`)) continue;
    const sets = tryParseJson(Catalog, content.bytes)?.sets;
    if (sets && !Object.keys(sets).some(isForeignSet))
      obsoletePaths.push(uri.slice(datasetUri.length + 1));
  }
  const pointerUri = `${datasetUri}/${CATALOG_POINTER_PATH}`;
  const [pointerFile, pointer] = [await objects.stat(pointerUri), await objects.read(pointerUri)];

  async function detachSets(): Promise<void> {
    for (const name of setNames) {
      const outcome = isForeignSet(name)
        ? "unlisted; rootlast did not write its files, and keeps them"
        : "removed";
      log(
        "WARNING",
        `The annotation set ${name} of the replaced dataset ${datasetUri} is ${outcome}`,
      );
    }
    if (!pointerFile || !pointer || !tryParseJson(CatalogPointer, pointer.bytes)) return;
    const isContained = filterContained(datasetUri, [pointerFile], objects).length > 0;
    if (isContained && !setNames.some(isForeignSet))
      await deleteContained(datasetUri, [pointerFile], context);
    else await writeCatalog(datasetUri, {}, pointerFile.generation, objects);
  }
  return { obsoletePaths, apply: detachSets };
}
