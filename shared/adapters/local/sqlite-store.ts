import { randomUUID } from "node:crypto";
import { closeSync, existsSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import type {
  DocumentQuery,
  DocumentStore,
  DocumentWrite,
  StoredDocument,
} from "../../ports/document-store.ts";
import { PermanentError } from "../../util/errors.ts";
import { mergeDeep } from "../../util/json.ts";
import { toFileError } from "./file-errors.ts";
import { withLock } from "./file-lock.ts";

const SCHEMA_VERSION = 1;
const SCHEMA = `
  PRAGMA journal_mode = WAL;
  BEGIN IMMEDIATE;
  CREATE TABLE IF NOT EXISTS documents (
    path TEXT PRIMARY KEY, collection TEXT NOT NULL, revision TEXT NOT NULL, fields TEXT NOT NULL
  );
  CREATE INDEX IF NOT EXISTS by_collection ON documents (collection, path);
  PRAGMA user_version = ${SCHEMA_VERSION};
  COMMIT;`;

/** A commit takes milliseconds, so only a suspended process holds the write lock this long. */
const BUSY_TIMEOUT_MS = 30_000;

type Value = string | number;
type Execute = (sql: string, ...values: Value[]) => unknown[][];

function connectDatabase(file: string): { execute: Execute; database: DatabaseSync } {
  const database = new DatabaseSync(file, { timeout: BUSY_TIMEOUT_MS, returnArrays: true });
  const statements = new Map<string, StatementSync>();
  const execute: Execute = (sql, ...values) => {
    const statement = statements.getOrInsertComputed(sql, () => database.prepare(sql));
    return statement.all(...values).filter((row) => Array.isArray(row));
  };
  return { execute, database };
}

function parseRow([path, revision, fields]: unknown[]): StoredDocument {
  return { path: String(path), revision: String(revision), fields: JSON.parse(String(fields)) };
}

function loadDocument(execute: Execute, path: string): StoredDocument | undefined {
  return execute("SELECT path, revision, fields FROM documents WHERE path = ?", path).map(
    parseRow,
  )[0];
}

function isPreconditionMet(execute: Execute, write: DocumentWrite): boolean {
  if (!("set" in write) || write.ifRevision === undefined) return true;
  const [row] = execute("SELECT revision FROM documents WHERE path = ?", write.path);
  return (row?.[0] ?? null) === write.ifRevision;
}

function applyWrite(execute: Execute, write: DocumentWrite): void {
  const { path } = write;
  if ("delete" in write) {
    execute("DELETE FROM documents WHERE path = ?", path);
    return;
  }
  const fields =
    "set" in write ? write.set : mergeDeep(loadDocument(execute, path)?.fields ?? {}, write.merge);
  const row = [path, path.slice(0, path.lastIndexOf("/")), randomUUID(), JSON.stringify(fields)];
  execute("REPLACE INTO documents VALUES (?, ?, ?, ?)", ...row);
}

function formatJsonPath(keys: readonly string[]): string {
  // SQLite ends a quoted key at the first quote, even an escaped one.
  const quoted = keys.map((key) => JSON.stringify(key).replaceAll(/\\"(?!$)/g, "\\u0022"));
  return ["$", ...quoted].join(".");
}

function buildSelect({
  collection,
  where = [],
  orderBy,
  after,
  limit,
}: DocumentQuery): [string, ...Value[]] {
  const values: Value[] = [];
  const bindValue = (value: Value) => `?${values.push(value)}`;
  const conditions = [`collection = ${bindValue(collection)}`];
  for (const { field, equals } of where) {
    // Comparing JSON text distinguishes true, 1 and "1".
    conditions.push(
      `fields -> ${bindValue(formatJsonPath(field))} = ${bindValue(JSON.stringify(equals))}`,
    );
  }
  const order = orderBy
    ? [`fields ->> ${bindValue(formatJsonPath([orderBy.field]))}`, "path"]
    : ["path"];
  const direction = orderBy?.direction ?? "asc";
  conditions.push(`${order[0]} IS NOT NULL`);
  if (after) {
    const cursor = (orderBy ? [after.value ?? "", after.path] : [after.path]).map(bindValue);
    conditions.push(`(${order.join()}) ${direction === "asc" ? ">" : "<"} (${cursor.join()})`);
  }
  const sql = `SELECT path, revision, fields FROM documents WHERE ${conditions.join(" AND ")}
    ORDER BY ${order.map((term) => `${term} ${direction}`).join()} LIMIT ${bindValue(limit ?? -1)}`;
  return [sql, ...values];
}

/** Throws a `PermanentError` if any page or document of an existing database is corrupt. */
export function checkDatabaseIntegrity(file: string): void {
  try {
    const { execute, database } = connectDatabase(file);
    using _ = database;
    const isValid =
      execute("PRAGMA integrity_check(1)")[0]?.[0] === "ok" &&
      (execute("PRAGMA user_version")[0]?.[0] === 0 ||
        execute("SELECT 1 FROM documents WHERE NOT json_valid(fields) LIMIT 1").length === 0);
    if (!isValid)
      throw Object.assign(new Error("Integrity check failed"), { code: "SQLITE_CORRUPT" });
  } catch (error) {
    throw toFileError(error, "read", file);
  }
}

/** Documents in one SQLite file, which the first commit creates and any process may share. */
export function createSqliteStore(file: string): DocumentStore & { close(): Promise<void> } {
  let connectionPromise: Promise<ReturnType<typeof connectDatabase>> | undefined;

  async function openDatabase() {
    if (!existsSync(file)) {
      // Create the file with Node, whose error gives the cause; SQLite's does not.
      mkdirSync(dirname(file), { recursive: true });
      closeSync(openSync(file, "a"));
    }
    const connection = connectDatabase(file);
    const version = Number(connection.execute("PRAGMA user_version")[0]?.[0]);
    if (version > SCHEMA_VERSION) {
      throw new PermanentError(
        `${file} was written by a newer rootlast (schema version ${version}; expected at most ${SCHEMA_VERSION})`,
        "Upgrade rootlast.",
      );
    }
    // The switch to WAL fails rather than waits when two processes attempt it concurrently.
    if (version === 0) await withLock(dirname(file), "r", () => connection.database.exec(SCHEMA));
    return connection;
  }

  async function withConnection<T>(
    verb: string,
    action: (connection: ReturnType<typeof connectDatabase>) => T,
  ) {
    try {
      connectionPromise ??= openDatabase().catch((error: unknown) => {
        connectionPromise = undefined;
        throw error;
      });
      return action(await connectionPromise);
    } catch (error) {
      throw toFileError(error, verb, file);
    }
  }

  const isEmpty = () => !connectionPromise && !existsSync(file);

  return {
    async get(paths) {
      if (isEmpty()) return paths.map(() => undefined);
      return withConnection("read", ({ execute }) =>
        paths.map((path) => loadDocument(execute, path)),
      );
    },

    async query(query) {
      if (isEmpty()) return [];
      return withConnection("read", ({ execute }) => execute(...buildSelect(query)).map(parseRow));
    },

    commit: (writes) =>
      withConnection("write", ({ execute, database }) => {
        database.exec("BEGIN IMMEDIATE");
        try {
          if (!writes.every((write) => isPreconditionMet(execute, write))) return false;
          for (const write of writes) applyWrite(execute, write);
          database.exec("COMMIT");
          return true;
        } finally {
          if (database.isTransaction) database.exec("ROLLBACK");
        }
      }),

    async close() {
      const connection = await connectionPromise?.catch(() => undefined);
      if (!connection?.database.isOpen) return;
      connectionPromise = undefined;
      try {
        // Closing checkpoints only the last connection, and `rootlast ui` may hold another.
        connection.database.exec("PRAGMA wal_checkpoint(PASSIVE)");
      } catch {
        // The commits are durable in the WAL file, and the next connection checkpoints them.
      }
      connection.database.close();
    },
  };
}
