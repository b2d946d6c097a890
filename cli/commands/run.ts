import { createValidationError } from "../../shared/client/errors.ts";
import { getConfigOptions, getConfigPath, type ConfigFlags } from "../config-argument.ts";
import type { Context, CommandResult } from "../context.ts";
import { handleSubmittedRun } from "../follow.ts";
import { describePreview } from "../views/preview.ts";

interface Flags extends ConfigFlags {
  readonly wait?: boolean;
  readonly fresh?: boolean;
  readonly preview?: number;
}

export async function executeCommand(
  context: Context,
  configArgument: string | undefined,
  flags: Flags,
): Promise<CommandResult> {
  const config = getConfigPath(configArgument, flags);
  const { fresh, wait, preview: count } = flags;
  const options = getConfigOptions(flags);
  if (count === undefined) {
    context.setInterruptHint("`rootlast list` shows whether the run was submitted.");
    return handleSubmittedRun(
      context,
      await context.client.submit(config, { ...options, fresh }),
      wait,
    );
  }
  if (fresh)
    throw createValidationError(
      "--preview cannot be combined with --fresh.",
      "Pass only one of them.",
    );

  const preview = await context.client.preview(config, { ...options, count });
  if (preview.route === "generate" && preview.unrepeatable_indices.length > 0) {
    context.log(
      `Warning: the generator is not deterministic: two calls returned different samples (index ${preview.unrepeatable_indices.join(", ")}), ` +
        "so a retried shard would differ too.\n  Fix: Draw all random values from the generator's " +
        "`rng` parameter, and keep no state between samples.",
    );
  }
  return { json: preview, text: describePreview(preview) };
}
