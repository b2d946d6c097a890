// An oxlint plugin that enforces the direction of imports between source directories.
import { dirname, join, relative } from "node:path";

const BASE = ["extension", "ports", "schema", "util"];
const CORE = ["config", "domain", ...BASE];

/** What each directory may import, besides itself. `tasks/*` is each directory under `tasks`. */
const ALLOWED_IMPORTS: Readonly<Record<string, readonly string[]>> = {
  cli: ["client"],
  functions: ["app"],
  client: ["app", "services", "store", ...CORE],
  app: ["services", "tasks/*", "formats/*", "executors/*", "adapters/*", ...BASE],
  services: ["store", ...CORE],
  store: CORE,
  config: BASE,
  domain: BASE,
  extension: ["ports", "schema", "util"],
  ports: ["schema", "util"],
  schema: ["util"],
  util: [],
  "tasks/*": ["config", ...BASE],
  "formats/*": ["formats/common", "config", ...BASE],
  "executors/*": ["adapters/*", "config", ...BASE],
  "adapters/*": ["adapters/local", ...BASE],
};

/** Every other directory performs I/O only through the ports. */
const IO_DIRECTORIES = ["cli", "functions", "client", "app", "executors/*", "adapters/*"];
const IO_MODULE = /^node:(?:fs|child_process|net|http|sqlite|timers)|^@google-cloud\//;

const REPOSITORY = join(import.meta.dirname, "..");

/** For example `{ name: "tasks/generate", pattern: "tasks/*" }`. */
function getSourceDirectory(file: string): { name: string; pattern: string } {
  const [top = "", child] = relative(REPOSITORY, file)
    .replace(/^shared\//, "")
    .split("/");
  const pattern = `${top}/*`;
  return pattern in ALLOWED_IMPORTS
    ? { name: `${top}/${child}`, pattern }
    : { name: top, pattern: top };
}

function findViolation(file: string, specifier: string): string | undefined {
  // A JSON file is data, and has no imports of its own.
  if (specifier.endsWith(".json")) return undefined;
  const importer = getSourceDirectory(file);
  if (!specifier.startsWith(".")) {
    const isAllowed = !IO_MODULE.test(specifier) || IO_DIRECTORIES.includes(importer.pattern);
    return isAllowed ? undefined : `${importer.name} must use a port instead of ${specifier}.`;
  }
  const target = getSourceDirectory(join(dirname(file), specifier));
  const allowed = [importer.name, ...(ALLOWED_IMPORTS[importer.pattern] ?? [])];
  if (allowed.includes(target.name) || allowed.includes(target.pattern)) return undefined;
  return `${importer.name} imports ${target.name}; expected one of ${allowed.join(", ")}.`;
}

interface ImportNode {
  readonly source: { readonly value?: unknown } | null;
}

interface RuleContext {
  readonly filename: string;
  report(diagnostic: { message: string; node: ImportNode }): void;
}

function createVisitor(context: RuleContext): Record<string, (node: ImportNode) => void> {
  const checkImport = (node: ImportNode): void => {
    const specifier = node.source?.value;
    const message = typeof specifier === "string" && findViolation(context.filename, specifier);
    if (message) context.report({ message, node });
  };
  return {
    ImportDeclaration: checkImport,
    ImportExpression: checkImport,
    ExportNamedDeclaration: checkImport,
    ExportAllDeclaration: checkImport,
  };
}

export default { meta: { name: "rootlast" }, rules: { imports: { create: createVisitor } } };
