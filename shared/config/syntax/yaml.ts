import { isAlias, isMap, isScalar, isSeq } from "yaml";
import { LineCounter, type ParsedNode, parseAllDocuments, type YAMLMap } from "yaml";
import { MAX_ALIASES, MAX_CONFIG_BYTES, MAX_DEPTH } from "../../schema/limits.ts";
import type { InputError } from "../../util/errors.ts";
import { parsePlainScalar } from "../../util/scalars.ts";
import {
  getChild,
  isList,
  isMapping,
  listChildren,
  Literal,
  type Mapping,
  type Path,
  type Tree,
} from "../../util/tree.ts";
import { describeSyntaxError, findPasteError, TOO_DEEP, TOO_LARGE } from "./errors.ts";

export interface YamlError extends InputError {
  readonly path: Path;
  readonly line: number | undefined;
}

export interface ParsedYaml {
  readonly tree: Mapping;
  /** The line of the key, or of its nearest ancestor that is in the text. */
  readonly getLine: (path: Path) => number | undefined;
}

/** Converts the library's nodes to a tree. An alias shares its anchor's value without copying. */
class TreeBuilder {
  readonly errors: YamlError[] = [];
  readonly lines = new Map<Tree | undefined, Map<string | number, number>>();
  readonly #anchors = new Map<string, Tree>();
  readonly #counter: LineCounter;
  #aliasCount = 0;

  constructor(counter: LineCounter) {
    this.#counter = counter;
  }

  build(node: ParsedNode | null, path: Path): Tree {
    if (node === null) return null;
    if (path.length > MAX_DEPTH) return this.#reject(node, [], TOO_DEEP);
    if (isAlias(node)) return this.#expandAlias(node, node.source, path);
    if (
      node.tag !== undefined &&
      !/^tag:yaml.org,2002:(str|int|float|bool|null|map|seq)$/.test(node.tag)
    ) {
      return this.#reject(node, path, {
        cause: "has a YAML tag, which rootlast does not read",
        fix: "Write the value itself, in quotes if it starts with `!`.",
      });
    }
    const tree = this.#buildContent(node, path);
    if (node.anchor !== undefined) this.#anchors.set(node.anchor, tree);
    return tree;
  }

  #buildContent(node: ParsedNode, path: Path): Tree {
    if (isMap(node)) {
      const mapping = this.#buildMapping(node, path);
      // YAML parses an unquoted `{date}` placeholder as a flow mapping.
      const isDate = node.items.length === 1 && mapping["date"] === null && !node.items[0]?.value;
      return isDate && node.flow ? "{date}" : mapping;
    }
    if (isSeq(node)) {
      const list = node.items.map((item, index) => this.build(item, [...path, index]));
      this.lines.set(list, new Map(node.items.map((item, index) => [index, this.#getLine(item)])));
      return list;
    }
    const isText = node.tag?.endsWith(":str") ?? !(isScalar(node) && node.type === "PLAIN");
    return isText ? node.source : parsePlainScalar(node.source);
  }

  #expandAlias(node: ParsedNode, anchor: string, path: Path): Tree {
    if (++this.#aliasCount > MAX_ALIASES) {
      const cause = `has more than ${MAX_ALIASES} aliases`;
      return this.#reject(node, [], { cause, fix: "Replace some aliases with their values." });
    }
    const tree = this.#anchors.get(anchor);
    if (tree !== undefined) return tree;
    return this.#reject(node, path, {
      cause: "is an alias of an undefined anchor, or of one that contains it",
      fix: "Define the anchor first, or quote a value that starts with `*`.",
    });
  }

  #buildMapping(node: YAMLMap.Parsed, path: Path): Mapping {
    const values = new Map<string, Tree>();
    const lines = new Map<string | number, number>();
    const bases: Tree[] = [];
    for (const { key, value } of node.items) {
      if (!isScalar(key) || key.source === "__proto__") {
        this.#reject(key ?? node, path, {
          cause: "has a key that is not a plain name",
          fix: "Rename the key, or quote a value that starts with `{`.",
        });
        continue;
      }
      const name = key.source;
      const tree = this.build(value, [...path, name]);
      if (name === "<<" && key.type === "PLAIN") {
        const merged = isList(tree) ? tree : [tree];
        if (merged.every(isMapping)) bases.push(...merged);
        else
          this.#reject(key, path, {
            cause: "`<<` merges only blocks",
            fix: "Name a block's anchor.",
          });
      } else if (lines.has(name)) {
        const cause = `is a duplicate key, first defined on line ${lines.get(name)}`;
        this.#reject(key, [...path, name], {
          cause,
          fix: "Remove one of them, or merge their values.",
        });
      } else {
        lines.set(name, this.#getLine(key));
        // A block whose keys are all commented out gets the defaults.
        const isEmptyBlock =
          path.length === 0 && tree === null && isScalar(value) && value.source === "";
        if (!isEmptyBlock) values.set(name, tree);
      }
    }
    for (const base of new Set(bases)) {
      for (const [name, tree] of listChildren(base)) {
        if (lines.has(name)) continue;
        values.set(String(name), tree);
        lines.set(name, this.lines.get(base)?.get(name) ?? this.#getLine(node));
      }
    }
    const mapping = Object.fromEntries(values);
    this.lines.set(mapping, lines);
    return mapping;
  }

  #getLine(node: ParsedNode): number {
    return this.#counter.linePos(node.range[0]).line;
  }

  #reject(node: ParsedNode, path: Path, error: InputError): null {
    this.errors.push({ ...error, path, line: this.#getLine(node) });
    return null;
  }
}

/** The node's size as JSON, including a separator and excluding its children. */
function getNodeBytes(tree: Tree): number {
  if (tree instanceof Literal) return 1 + Math.max(tree.text.length, tree.json?.length ?? 0);
  return 1 + (typeof tree === "string" ? Buffer.byteLength(JSON.stringify(tree)) : 1);
}

/** Stops at the first limit that is exceeded, so nested aliases are never fully expanded. */
export function checkSizeLimits(root: Tree): InputError | undefined {
  let bytes = 0;
  const visitNode = (tree: Tree, depth: number): InputError | undefined => {
    bytes += getNodeBytes(tree);
    if (bytes > MAX_CONFIG_BYTES) return TOO_LARGE;
    if (depth > MAX_DEPTH) return TOO_DEEP;
    for (const [key, child] of listChildren(tree)) {
      if (typeof key === "string") bytes += getNodeBytes(key);
      const limitError = visitNode(child, depth + 1);
      if (limitError !== undefined) return limitError;
    }
    return undefined;
  };
  return visitNode(root, 0);
}

/** Reads YAML or JSON. */
export function parseYaml(rawText: string): ParsedYaml | YamlError[] {
  const text = rawText.replace(/\r\n?/g, "\n");
  const pasteError = findPasteError(text);
  if (pasteError !== undefined) return [{ ...pasteError, path: [] }];

  const lineCounter = new LineCounter();
  const getLineAtOffset = (offset: number): number => lineCounter.linePos(offset).line;
  // The failsafe schema keeps each scalar's literal text; the library's key check is quadratic.
  const options = { schema: "failsafe", uniqueKeys: false, prettyErrors: false, lineCounter };
  const documents = parseAllDocuments(text, options);

  // Only the first is reported, since the others mostly follow from it.
  const errors = documents.flatMap((document) => document.errors);
  const error = errors.find(({ code }) => code === "TAB_AS_INDENT") ?? errors[0];
  if (error !== undefined) {
    const line = getLineAtOffset(error.pos[0]);
    return [
      { ...describeSyntaxError(error.code, text.split("\n")[line - 1] ?? ""), path: [], line },
    ];
  }
  const [first, second] = documents.filter(
    ({ contents }) => contents !== null && !(isScalar(contents) && contents.source === ""),
  );
  if (second !== undefined) {
    const error = {
      cause: "a second document starts here",
      fix: "Move each config to its own file.",
    };
    return [{ ...error, path: [], line: getLineAtOffset(second.range[0]) }];
  }

  const builder = new TreeBuilder(lineCounter);
  const tree = builder.build(first?.contents ?? null, []);
  if (builder.errors.length > 0) return builder.errors;
  if (!isMapping(tree)) {
    const cause = tree === null ? "the config is empty" : "the config is not a block of keys";
    const fix = "Start from the file that `rootlast init narrowband-baseline DIR` writes.";
    return [{ cause, fix, path: [], line: undefined }];
  }
  const limitError = checkSizeLimits(tree);
  if (limitError !== undefined) return [{ ...limitError, path: [], line: undefined }];

  const getLine = (path: Path): number | undefined => {
    let line: number | undefined;
    let parent: Tree | undefined = tree;
    for (const key of path) {
      line = builder.lines.get(parent)?.get(key) ?? line;
      parent = getChild(parent, key);
    }
    return line;
  };
  return { tree, getLine };
}
