/** JSON, except that arrays cannot be nested. Keys whose value is undefined are omitted. */
export type Fields = Readonly<Record<string, unknown>>;

export interface StoredDocument {
  /** `collection/id`, or `collection/id/collection/id`. */
  readonly path: string;
  readonly fields: Fields;
  /** Opaque. It changes whenever the fields do. */
  readonly revision: string;
}

export type DocumentWrite =
  /** Replaces the document. `ifRevision: null` is create-only; omit it to write unconditionally. */
  | { readonly path: string; readonly set: Fields; readonly ifRevision?: string | null }
  /** Sets each leaf, keeping the other keys of every map. Creates the document if it is absent. */
  | { readonly path: string; readonly merge: Fields }
  | { readonly path: string; readonly delete: true };

export interface DocumentQuery {
  /** A path, such as `runs` or `runs/a/blocks`. */
  readonly collection: string;
  /** A conjunction. `field` is a path of keys, outermost first. */
  readonly where?: readonly {
    readonly field: readonly string[];
    readonly equals: string | number | boolean;
  }[];
  /** A top-level text field. Ties, and a query without one, are ordered by path in the same direction. */
  readonly orderBy?: { readonly field: string; readonly direction: "asc" | "desc" };
  /** The last document of the previous page: its path, and its value of the `orderBy` field. */
  readonly after?: { readonly path: string; readonly value?: string };
  readonly limit?: number;
}

/** The part of Firestore that rootlast uses. It is independent of the run schema. */
export interface DocumentStore {
  /** One result for each path, in order. */
  get(paths: readonly string[]): Promise<(StoredDocument | undefined)[]>;
  /** Atomic. Returns false if a precondition failed. After an exception the outcome is unknown. */
  commit(writes: readonly DocumentWrite[]): Promise<boolean>;
  query(query: DocumentQuery): Promise<StoredDocument[]>;
}
