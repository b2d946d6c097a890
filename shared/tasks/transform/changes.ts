// Compares the files that a run pinned with their current state.
import { forEachPage } from "../../ports/object-operations.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import type { TransformSpec } from "../../schema/spec.ts";
import { type InputFile, readManifest } from "./manifest.ts";
import { GLOB_CHARACTER } from "./sources.ts";

/** Lists each source once. A new file is not a change. Empty if the manifest has been deleted. */
export async function listChangedInputs(
  { inputs, sources }: TransformSpec,
  readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>,
  objects: ObjectStore,
): Promise<string[]> {
  const shards = (await readManifest(inputs.manifest_sha256, { readInputDocument })) ?? [];
  const uncheckedFiles = new Map<string, InputFile>();
  for (const shard of shards) for (const file of shard) uncheckedFiles.set(file.uri, file);

  const changes: string[] = [];
  await forEachPage(objects, listPrefixes(sources, uncheckedFiles.keys()), async (page) => {
    for (const info of page) {
      const file = uncheckedFiles.get(info.uri);
      uncheckedFiles.delete(info.uri);
      if (file === undefined || file.generation === info.generation) continue;
      if (!(await hasSameContent(file, info))) changes.push(`${file.uri} has changed`);
    }
  });
  return [...changes, ...uncheckedFiles.keys().map((uri) => `${uri} was removed`)].toSorted();
}

async function hasSameContent({ size, crc32c }: InputFile, info: ObjectInfo): Promise<boolean> {
  return info.size === size && (await info.crc32c()) === crc32c;
}

/** For each source, the longest prefix of its files' URIs. */
function listPrefixes(sources: readonly string[], uris: Iterable<string>): string[] {
  const bases = sources
    .map((source) => source.split(GLOB_CHARACTER)[0]?.split("\\")[0] ?? "")
    .toSorted((a, b) => b.length - a.length);
  const prefixesByBase = new Map<string, string>();
  for (const uri of uris) {
    const base = bases.find((candidate) => uri.startsWith(candidate)) ?? uri;
    let prefix = prefixesByBase.get(base) ?? uri;
    while (!uri.startsWith(prefix)) prefix = prefix.slice(0, -1);
    // A prefix must not end within a surrogate pair.
    prefixesByBase.set(base, prefix.isWellFormed() ? prefix : prefix.slice(0, -1));
  }
  return [...new Set(prefixesByBase.values())];
}
