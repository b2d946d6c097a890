// Distinguishes a project's JSON and YAML data files in the config bucket from configs.
import * as z from "zod";
import {
  getParentUri,
  type IncludePattern,
  listIncludePatterns,
  matchesPattern,
} from "../config/code/includes.ts";
import { parseConfig } from "../config/parse.ts";
import { parseYaml } from "../config/syntax/yaml.ts";
import type { ServiceContext } from "../extension/context.ts";
import { listObjects } from "../ports/object-operations.ts";
import type { ConfigSource } from "../schema/run.ts";
import { sha256 } from "../util/hash.ts";
import { formatTime } from "../util/time.ts";
import { getMapping } from "../util/tree.ts";
import { listAncestors } from "../util/uri.ts";
import { readConfigSource } from "./submit/config-source.ts";

/** A directory or a glob has no list of files, so its copy counts as complete after this pause. */
const COPY_PAUSE_MS = 60_000;
const CONFIG_BLOCKS = ["run", "storage", "executor", "job", "annotation", "transform"];

/** `includes/<hash of a directory>`: the last config that used each pattern in that directory. */
const IncludeIndex = z.object({
  patterns: z.record(
    z.string(),
    z.object({ base_uri: z.string(), glob: z.string().nullable(), config_uri: z.string() }),
  ),
});

function getIndexPath(directoryUri: string): string {
  return `includes/${sha256(directoryUri).slice(0, 32)}`;
}

export function listSourcePatterns(
  source: ConfigSource,
  { registry }: ServiceContext,
): IncludePattern[] {
  const config = parseConfig(source, registry);
  return "problems" in config ? [] : listIncludePatterns(config);
}

/** Whether `text` was written as a config, even an invalid one. */
export function resemblesConfig(text: string): boolean {
  const parsed = parseYaml(text);
  if (Array.isArray(parsed)) return /^\W*(?:run|run_id|storage)\W*:/m.test(text);
  return CONFIG_BLOCKS.some((key) => Object.keys(getMapping(parsed.tree, [key])).length > 0);
}

/** Lets the event of a data file find the config that includes it, without listing the bucket. */
export async function indexPatterns(
  config_uri: string,
  patterns: readonly IncludePattern[],
  { documents }: ServiceContext,
): Promise<void> {
  const groups = Map.groupBy(patterns, ({ baseUri, glob }) =>
    // Without a glob the base may be a file. A bucket has no parent.
    getIndexPath(glob ? baseUri : (listAncestors(baseUri).at(-1) ?? baseUri)),
  );
  const writes = [...groups].map(([path, group]) => {
    const entries = group.map(({ baseUri, glob = null }) => [
      `p${sha256(`${baseUri} ${glob}`).slice(0, 16)}`,
      { base_uri: baseUri, glob, config_uri },
    ]);
    return { path, merge: { version: 1, patterns: Object.fromEntries(entries) } };
  });
  if (writes.length > 0) await documents.commit(writes);
}

/** Whether a file below an included directory or glob may still be on its way. */
export async function isCopyInProgress(
  patterns: readonly IncludePattern[],
  configUpdatedAt: number,
  { objects, clock }: ServiceContext,
): Promise<boolean> {
  const isRecent = (updatedAt: number): boolean => clock.now() - updatedAt < COPY_PAUSE_MS;
  for (const pattern of patterns) {
    const infos = await listObjects(objects, [`${pattern.baseUri}/`]);
    const times = infos.flatMap(({ uri, updatedAt }) =>
      matchesPattern(uri, pattern) ? updatedAt : [],
    );
    if (times.length > 0 && [configUpdatedAt, ...times].some(isRecent)) return true;
  }
  return false;
}

/** Returns those of `uris` that the current version of some config lists in `run.include`. */
export async function findDataFiles(
  uris: readonly string[],
  context: ServiceContext,
): Promise<Set<string>> {
  const paths = [...new Set(uris.flatMap(listAncestors))].map(getIndexPath);
  const stored = paths.length > 0 ? await context.documents.get(paths) : [];
  const options = { overrides: null, requestedAt: formatTime(context.clock.now()) };
  const readSource = async (uri: string): Promise<ConfigSource | undefined> => {
    const source = await readConfigSource(uri, options, context);
    return source && !("problems" in source) ? source : undefined;
  };
  const configUris = stored
    .flatMap((document) =>
      Object.values(IncludeIndex.safeParse(document?.fields).data?.patterns ?? {}),
    )
    .filter(({ base_uri, glob }) =>
      uris.some((uri) => matchesPattern(uri, { baseUri: base_uri, glob: glob ?? undefined })),
    )
    .map(({ config_uri }) => config_uri);

  const dataFiles = new Set<string>();
  for (const configUri of new Set(configUris)) {
    const source = await readSource(configUri);
    for (const pattern of source ? listSourcePatterns(source, context) : []) {
      for (const uri of uris.filter(
        (objectUri) => objectUri !== configUri && matchesPattern(objectUri, pattern),
      )) {
        // With `include: [.]`, another config of the same project is still a config.
        const isSibling = uri !== pattern.baseUri && getParentUri(uri) === getParentUri(configUri);
        if (!isSibling || !resemblesConfig((await readSource(uri))?.text ?? "")) dataFiles.add(uri);
      }
    }
  }
  return dataFiles;
}
