import { PermanentError } from "../../util/errors.ts";

const FREE_SPACE_REMEDY = "Free some space, or choose a path on another disk.";
const PERMISSIONS_REMEDY = "Change its permissions, or choose another path.";
const OTHER_PATH_REMEDY = "Choose another path.";
const NOT_A_DIRECTORY = [
  "a part of the path is a file or a broken link, not a directory",
  OTHER_PATH_REMEDY,
] as const;
const DISK_FULL = ["no space is left on the disk", FREE_SPACE_REMEDY] as const;
const PERMISSION_DENIED = ["permission denied", PERMISSIONS_REMEDY] as const;

/** Cause and remedy, by the code of each non-retryable error. */
const PERMANENT_ERRORS: Readonly<Record<string, readonly [string, string]>> = {
  ENOSPC: DISK_FULL,
  EDQUOT: ["the disk quota is exceeded", FREE_SPACE_REMEDY],
  EFBIG: ["the file is too large for this disk or process", FREE_SPACE_REMEDY],
  EACCES: PERMISSION_DENIED,
  EPERM: ["the operation is not permitted", PERMISSIONS_REMEDY],
  EROFS: ["the disk is read-only", OTHER_PATH_REMEDY],
  ENOTDIR: NOT_A_DIRECTORY,
  EEXIST: NOT_A_DIRECTORY,
  EISDIR: ["it is a directory", OTHER_PATH_REMEDY],
  ENOENT: ["a directory on the path is missing and cannot be created", OTHER_PATH_REMEDY],
  ELOOP: ["its symbolic links form a loop", OTHER_PATH_REMEDY],
  ENAMETOOLONG: ["the name is too long", "Choose a shorter path."],
  ENOTSUP: ["the file system has no hard links or locks", OTHER_PATH_REMEDY],
  ERR_INVALID_ARG_VALUE: ["the name is not a valid path", OTHER_PATH_REMEDY],
  SQLITE_FULL: DISK_FULL,
  SQLITE_READONLY: PERMISSION_DENIED,
  SQLITE_CANTOPEN: ["it cannot be opened", PERMISSIONS_REMEDY],
  SQLITE_IOERR: ["the disk is full or failing", FREE_SPACE_REMEDY],
  SQLITE_NOTADB: [
    "it is not a database",
    "Delete it. Completed shards are recovered from storage.",
  ],
  SQLITE_CORRUPT: [
    "the database is corrupt",
    "Delete it. Completed shards are recovered from storage.",
  ],
};

/** SQLite's primary result codes, which `node:sqlite` reports only as numbers. */
const SQLITE_CODE_NAMES: Readonly<Record<number, string>> = {
  8: "SQLITE_READONLY",
  10: "SQLITE_IOERR",
  11: "SQLITE_CORRUPT",
  13: "SQLITE_FULL",
  14: "SQLITE_CANTOPEN",
  26: "SQLITE_NOTADB",
};

export function getErrorCode(error: unknown): string {
  if (typeof error !== "object" || error === null || !("code" in error)) return "";
  // The low byte of an extended result code, such as SQLITE_IOERR_WRITE, is its primary code.
  const sqliteName = "errcode" in error && SQLITE_CODE_NAMES[Number(error.errcode) & 0xff];
  return sqliteName || (typeof error.code === "string" ? error.code : "");
}

/** The error to throw when `verb` failed on `path`: a `PermanentError` if it is non-retryable. */
export function toFileError(error: unknown, verb: string, path: string): unknown {
  const code = getErrorCode(error);
  const causeAndRemedy = PERMANENT_ERRORS[code];
  if (!causeAndRemedy) return error;
  return new PermanentError(
    `Cannot ${verb} ${path}: ${causeAndRemedy[0]} (${code})`,
    causeAndRemedy[1],
    {
      cause: error,
    },
  );
}

/** Returns the result of `read`, or undefined if `path` does not exist. */
export function readIfExists<T>(path: string, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(getErrorCode(error))) return undefined;
    throw toFileError(error, "read", path);
  }
}
