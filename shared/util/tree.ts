import { isPlainObject, stringifySorted } from "./json.ts";

/** An unquoted number or boolean. The key's schema decides whether it is read as text. */
export class Literal {
  readonly text: string;
  /** Null for infinity and NaN, which JSON cannot represent. */
  readonly json: string | null;

  constructor(text: string, json: string | null) {
    this.text = text;
    this.json = json;
  }
}

/** A parsed YAML document, with aliases expanded and no value rounded. */
export type Tree = string | null | Literal | readonly Tree[] | Mapping;
export type Mapping = { readonly [key: string]: Tree };

export type Path = readonly (string | number)[];

/** A `Path`, or the dotted form (`run.seed`) of one that has no index and no dot in a key. */
export type KeyPath = Path | string;

export function toPath(keyPath: KeyPath): Path {
  return typeof keyPath === "string" ? keyPath.split(".").filter(Boolean) : keyPath;
}

export function formatPath(path: Path): string {
  return path
    .map((key, depth) => (typeof key === "number" ? `[${key}]` : depth === 0 ? key : `.${key}`))
    .join("");
}

export function isList(tree: Tree | undefined): tree is readonly Tree[] {
  return Array.isArray(tree);
}

export function isMapping(tree: Tree | undefined): tree is Mapping {
  return isPlainObject(tree);
}

export function getChild(tree: Tree | undefined, key: string | number): Tree | undefined {
  if (isList(tree)) return tree[Number(key)];
  return isMapping(tree) && Object.hasOwn(tree, key) ? tree[key] : undefined;
}

export function getSubtree(tree: Tree | undefined, path: Path): Tree | undefined {
  return path.reduce(getChild, tree);
}

/** Returns an empty mapping if there is none at `path`. */
export function getMapping(tree: Tree, path: Path): Mapping {
  const subtree = getSubtree(tree, path);
  return isMapping(subtree) ? subtree : {};
}

export function listChildren(tree: Tree | undefined): [string | number, Tree][] {
  if (isList(tree)) return [...tree.entries()];
  return isMapping(tree) ? Object.entries(tree) : [];
}

export function getScalarText(tree: Tree | undefined): string | undefined {
  if (tree instanceof Literal) return tree.text;
  return typeof tree === "string" ? tree : undefined;
}

/** Yields every non-null scalar under `tree`, with its path. */
export function* listLeaves(tree: Tree, path: Path = []): Generator<[Path, string | Literal]> {
  if (typeof tree === "string" || tree instanceof Literal) yield [path, tree];
  for (const [key, child] of listChildren(tree)) yield* listLeaves(child, [...path, key]);
}

export function filterKeys(mapping: Mapping, predicate: (key: string) => boolean): Mapping {
  return Object.fromEntries(Object.entries(mapping).filter(([key]) => predicate(key)));
}

function serializeTree(tree: Tree, field: keyof Literal): string {
  return stringifySorted(tree, {
    formatLeaf: (leaf) =>
      leaf instanceof Literal ? (leaf[field] ?? "null") : JSON.stringify(leaf),
  });
}

/** Keys are sorted, so equal trees give equal text. */
export function toJson(tree: Tree): string {
  return serializeTree(tree, "json");
}

/** Returns text that parses back to the same tree, including the literal text of each scalar. */
export function toYaml(tree: Tree): string {
  return serializeTree(tree, "text");
}
