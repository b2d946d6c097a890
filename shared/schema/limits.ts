const KIB = 1024;
const MIB = 1024 * KIB;

/**
 * Applies to the text with its overrides, both before and after alias expansion. A run document
 * stores the text, the spec and the follow-ups, within Firestore's limit of 1 MiB.
 */
export const MAX_CONFIG_BYTES = 128 * KIB;
export const MAX_FOLLOW_UP_BYTES = 32 * KIB;
export const MAX_DEPTH = 32;
export const MAX_ALIASES = 200;
/** Bounds the size of a rejection, which is also stored as a document. */
export const MAX_PROBLEMS = 50;

/** Submission loads all code files into memory. */
export const MAX_PACKAGE_BYTES = 32 * MIB;
export const MAX_PACKAGES = 10;
export const MAX_TEXT_FILE_BYTES = MIB;
/** Dataproc accepts 32 labels, and rootlast sets two. */
export const MAX_LABELS = 30;
export const MAX_PROJECTIONS = 32;
export const MAX_JOB_FILES = 200;

/** Labels and properties are stored as maps, and Firestore accepts only such field names. */
export function isFieldName(name: string): boolean {
  return name !== "" && Buffer.byteLength(name) <= 1000 && !/^__.*__$/s.test(name);
}

export function formatBytes(bytes: number): string {
  return bytes >= MIB ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`;
}
