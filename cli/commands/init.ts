import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { createValidationError } from "../../shared/client/errors.ts";
import { getConfigJsonSchema } from "../../shared/client/templates.ts";
import { CONFIG_HEADER, SCHEMA_FILE, TEMPLATES } from "../../shared/client/templates.ts";
import { getErrorMessage } from "../../shared/client/support.ts";
import { formatCommand } from "../../shared/client/support.ts";
import type { CommandResult, Context } from "../context.ts";
import { applyInvocation } from "../invocation.ts";

/** Uses the relative path, not the basename: run IDs must be unique within a state directory. */
function deriveRunId(directory: string): string {
  const words = (relative(".", directory) || basename(resolve(directory))).match(
    /[\p{L}\p{M}\p{N}]+/gu,
  );
  return words?.join("-").slice(-100) ?? "dataset";
}

export async function executeCommand(
  _context: Context,
  templateName: string,
  directory: string,
): Promise<CommandResult> {
  const template = TEMPLATES.get(templateName);
  if (template === undefined) {
    const templateNames = [...TEMPLATES.keys()];
    // A single argument that is not a template name is probably the directory.
    const example = formatCommand(
      "init",
      templateNames[0] ?? "",
      directory === "." ? templateName : directory,
    );
    const fix = `Use ${new Intl.ListFormat("en", { type: "disjunction" }).format(templateNames)}, as in: ${example}`;
    throw createValidationError(`Unknown template ${JSON.stringify(templateName)}.`, fix);
  }
  const config = join(directory, "config.yaml");
  const files = Object.entries(template(deriveRunId(directory))).map(([name, text]) => ({
    path: join(directory, name),
    text: name === "config.yaml" ? CONFIG_HEADER + text : text,
  }));
  const existing = files.find(({ path }) => existsSync(path));
  if (existing)
    throw createValidationError(
      `${existing.path} already exists.`,
      "Choose a different directory.",
    );
  try {
    for (const { path, text } of files) {
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, text, { flag: "wx" });
    }
    const schema = join(directory, SCHEMA_FILE);
    if (!existsSync(schema)) await writeFile(schema, await getConfigJsonSchema());
  } catch (error) {
    throw createValidationError(
      `${config} cannot be written: ${getErrorMessage(error)}`,
      "Choose a different directory.",
    );
  }
  return {
    json: { config: resolve(config) },
    text: `Wrote ${files.map(({ path }) => path).join(", ")}. Run it with: ${applyInvocation(formatCommand("run", directory))}`,
  };
}
