import type { InputError } from "../util/errors.ts";
import { parseExactJson, type PlainObject } from "../util/json.ts";
import { listLeaves, Literal, toJson, type Tree } from "../util/tree.ts";
import { parseYaml } from "./syntax/yaml.ts";

/** `KEY` is a dotted path, and `VALUE` is YAML. Numbers in the result are `JSON.rawJSON` values. */
export function parseAssignment(text: string): { readonly overrides: PlainObject } | InputError {
  const [, key = "", value = ""] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  const path = key.split(".");
  if (path.some((name) => name === "" || /[[\]\s]/.test(name))) {
    const fix = "Write it like run.seed=3. A list can only be replaced as a whole.";
    return { cause: "expected KEY=VALUE, where KEY is a dotted path", fix };
  }
  // An unset shell variable must not silently remove a key.
  if (value.trim() === "") {
    return { cause: "VALUE is empty", fix: `Write ${key}=null, or ${key}='""' for empty text.` };
  }
  const parsed = parseYaml(`value:\n${value.replaceAll(/^/gm, "  ")}`);
  if (Array.isArray(parsed)) return parsed[0] ?? { cause: "is not YAML", fix: "Quote it." };
  const tree = parsed.tree["value"] ?? null;
  if (listLeaves(tree).some(([, leaf]) => leaf instanceof Literal && leaf.json === null)) {
    return { cause: "VALUE has an infinite or NaN number", fix: "Use a finite number." };
  }
  const nested = path.reduceRight<Tree>((child, name) => ({ [name]: child }), tree);
  return { overrides: parseExactJson(toJson(nested)) };
}
