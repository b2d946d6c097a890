// Moves a publication's files from the attempts directory to the data directory. Each move is atomic
// and create-only, so any number of publishers can run this, and repeat it after a crash.
import { isFileManagerMetadata } from "../../domain/run/locations.ts";
import { parseAttemptKey } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { DataDirectory, OutputLayout } from "../../extension/output-format.ts";
import { trimTrailingSlash } from "../../util/uri.ts";
import { deleteContained } from "../../ports/delete-files.ts";
import { forEachConcurrently, forEachPage, listObjects } from "../../ports/object-operations.ts";
import type { ObjectInfo } from "../../ports/object-store.ts";
import type { Run } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { readBlocks } from "../../store/blocks.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { StringTable } from "../../util/string-table.ts";

/** Holds a replacement's data directory until the exchange, and the replaced one after it. */
export const EXCHANGE_PREFIX = "_rootlast/exchange/";

const DISPLACED_PREFIX = "_rootlast/displaced/";

interface MoveRequest {
  readonly run: Run;
  readonly layout: OutputLayout;
  readonly directory: DataDirectory;
  readonly root: Uint8Array;
  /** The files of the publication that `root` replaces. They are deleted after its commit. */
  readonly obsoletePaths: ReadonlySet<string>;
}

export async function moveCommittedFiles(
  request: MoveRequest,
  context: ServiceContext,
): Promise<void> {
  const { layout, directory, root, obsoletePaths } = request;
  const { objects } = context;
  const base = `${layout.output.uri}/`;
  const existingPaths = new StringTable();
  let hasObsoleteFiles = false;
  await forEachPage(objects, [base + directory.prefix], (page) => {
    for (const { uri } of page) {
      const path = uri.slice(base.length);
      existingPaths.append(path);
      hasObsoleteFiles ||= obsoletePaths.has(path);
    }
  });
  const listMissingPaths = () =>
    directory.listAddedPaths(root).filter((path) => existingPaths.findId(path) === undefined);
  const moveFiles = (getSource: (path: string) => string, destinationBase: string) =>
    forEachConcurrently(listMissingPaths(), async (path) => {
      const source = getSource(path);
      if (await objects.move(source, destinationBase + path)) {
        return objects.directories?.removeEmptyParents(source, layout.output.uri);
      }
      if ((await objects.stat(destinationBase + path)) || (await objects.stat(base + path))) return;
      throw new PermanentError(
        `${source} was deleted during publication.`,
        "Its shard must be regenerated.",
      );
    });
  const getAttemptUri = (path: string): string =>
    base + directory.attemptsPrefix + directory.getReceiptPath(path);
  if (!directory.isExclusive || existingPaths.size === 0) return moveFiles(getAttemptUri, base);

  const isAdded = new Uint8Array(existingPaths.size);
  for (const path of directory.listAddedPaths(root)) {
    const id = existingPaths.findId(path);
    if (id !== undefined) isAdded[id] = 1;
  }
  // A concurrent publisher's files are all in `root`, since the run has one `root_sha256`.
  const extraPaths = isAdded
    .keys()
    .filter((id) => !isAdded[id])
    .map((id) => existingPaths.getText(id))
    .filter((path) => !obsoletePaths.has(path));
  const extraUris = new Set<string>();
  for (const path of extraPaths) {
    if (objects.directories && isFileManagerMetadata(path)) await displaceFile(base, path, context);
    else extraUris.add(base + path);
  }
  if (extraUris.size > 0) {
    const listing = await listObjects(objects, [base + directory.prefix]);
    await deleteInvalidatedFiles(
      listing.filter(({ uri }) => extraUris.has(uri)),
      request,
      context,
    );
  }

  const [firstPath] = directory.listAddedPaths(root);
  const replacesAllFiles = hasObsoleteFiles && !isAdded.includes(1);
  if (!replacesAllFiles || !objects.directories || firstPath === undefined) {
    return moveFiles(getAttemptUri, base);
  }

  // Readers list the directory, so it is replaced in one step and never has both datasets' rows.
  const exchangeBase = base + EXCHANGE_PREFIX;
  const paths = new Set(directory.listAddedPaths(root));
  const staleFiles = (await listObjects(objects, [exchangeBase])).filter(
    ({ uri }) => !paths.has(uri.slice(exchangeBase.length)) && !isFileManagerMetadata(uri),
  );
  await deleteContained(layout.output.uri, staleFiles, context);
  await moveFiles(getAttemptUri, exchangeBase);
  const name = trimTrailingSlash(directory.prefix);
  if (
    !(await objects.directories.exchange(
      exchangeBase + name,
      base + name,
      exchangeBase + firstPath,
    ))
  ) {
    await moveFiles((path) => exchangeBase + path, base);
  }
}

/** Some readers fail on any other file in the data directory, and only rootlast's own are deleted. */
async function displaceFile(
  base: string,
  path: string,
  { objects, clock, log }: ServiceContext,
): Promise<void> {
  const destination = `${base}${DISPLACED_PREFIX}${clock.now()}/${path}`;
  if (await objects.move(base + path, destination))
    log("WARNING", `Moved ${base}${path} to ${destination}`);
}

/**
 * An earlier publication of this run may have moved attempts that were invalidated since. Throws if
 * `files` has any other file, or if the caller cannot delete, as in a deployment.
 */
async function deleteInvalidatedFiles(
  files: readonly ObjectInfo[],
  { run, layout, directory }: MoveRequest,
  context: ServiceContext,
): Promise<void> {
  const { uri } = layout.output;
  const invalidatedOwners = new Set<string | undefined>();
  for await (const { struck } of readBlocks(run, context)) {
    for (const { index, attempt } of Object.keys(struck).map(parseAttemptKey)) {
      invalidatedOwners.add(layout.getOwnerKey(formatWorkId(index), attempt));
    }
  }
  const foreignFiles = files.filter(
    (file) => !invalidatedOwners.has(layout.getPathOwner(file.uri.slice(uri.length + 1))),
  );
  const createError = (remaining: readonly ObjectInfo[]) =>
    new PermanentError(
      `${uri}/${directory.prefix} must contain only the dataset's files, but has ${remaining.length} more: ${formatUris(remaining)}.`,
      "Move or delete them.",
    );
  if (foreignFiles.length > 0) throw createError(foreignFiles);
  if (await catchPermanentError(deleteContained(uri, files, context))) throw createError(files);
}

function formatUris(files: readonly ObjectInfo[]): string {
  const uris = files.map(({ uri }) => uri).toSorted();
  return [...uris.slice(0, 10), ...(uris.length > 10 ? ["…"] : [])].join(", ");
}
