// Hadoop mounts each bucket by name, so the names must be known before the job starts.
import { globSync } from "node:fs";
import { mkdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { unzipSync } from "fflate";

/** A larger file usually bundles libraries, and would delay every batch. */
const MAX_SEARCHED_BYTES = 16 * 2 ** 20;
const SEARCHED_ENTRY = /\.(?:class|py|sql|properties|conf|json|ya?ml)$/;
const BUCKET_NAME = /(?<=gs:\/\/)[a-z\d][a-z\d._-]{0,221}/g;
/** Hadoop looks for this class if a bucket has no mount. */
const CONNECTOR_CLASS = "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFS";

/** The content of a script, or of the code and settings in a jar or zip archive. */
async function readSearchedContent(path: string): Promise<Uint8Array[]> {
  if ((await stat(path)).size > MAX_SEARCHED_BYTES) return [];
  const bytes = await readFile(path);
  if (!/\.(?:jar|zip)$/.test(path)) return [bytes];
  try {
    const entries = unzipSync(bytes, {
      filter: ({ name, originalSize }) =>
        SEARCHED_ENTRY.test(name) && originalSize <= MAX_SEARCHED_BYTES,
    });
    return Object.values(entries);
  } catch {
    // Spark reports a corrupt archive.
    return [];
  }
}

/** Creates the directory of each bucket that `settings` or a file of `codePaths` names, and lists all. */
export async function prepareBuckets(
  settings: string,
  codePaths: readonly string[],
  bucketDirectory: string,
): Promise<string[]> {
  const buckets = new Set(settings.match(BUCKET_NAME));
  for (const path of codePaths) {
    for (const content of await readSearchedContent(path)) {
      const names = new TextDecoder("latin1").decode(content).match(BUCKET_NAME) ?? [];
      for (const name of names) buckets.add(name);
    }
  }
  for (const bucket of buckets) await mkdir(join(bucketDirectory, bucket), { recursive: true });
  return globSync("*", { cwd: bucketDirectory });
}

/** Undefined unless the job's `output` shows that it used a bucket that has no directory. */
export function getMissingBucketRemedy(
  output: string,
  bucketDirectory: string,
): string | undefined {
  if (!output.includes(`Class ${CONNECTOR_CLASS} not found`)) return undefined;
  return `The job used a gs:// bucket that has no local directory. Create ${join(bucketDirectory, "BUCKET")}, where BUCKET is its name.`;
}
