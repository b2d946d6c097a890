import { createReadStream } from "node:fs";
import { text } from "node:stream/consumers";
import { createValidationError } from "../../shared/client/errors.ts";
import { importConfig } from "../../shared/client/import.ts";
import { getErrorMessage } from "../../shared/client/support.ts";
import type { CommandResult, Context } from "../context.ts";

export async function executeCommand(context: Context, file: string): Promise<CommandResult> {
  const input = await text(file === "-" ? process.stdin : createReadStream(file)).catch(
    (error: unknown) => {
      const fix = "Name a file that contains a gcloud command or a Batch, or - for stdin.";
      throw createValidationError(`${file} cannot be read: ${getErrorMessage(error)}`, fix);
    },
  );
  const imported = importConfig(input);
  for (const item of imported.omitted) context.log(`Not carried over: ${item}`);
  return {
    json: { config: imported.text, omitted: imported.omitted },
    text: imported.text.trimEnd(),
  };
}
