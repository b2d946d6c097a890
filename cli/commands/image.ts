import { Images } from "../../shared/client/images.ts";
import { buildImageForConfig } from "../../shared/client/requirements.ts";
import type { QualifiedImage } from "../../shared/client/support.ts";
import { getConfigPath, type ConfigFlags } from "../config-argument.ts";
import type { Context, CommandResult } from "../context.ts";
import { formatTimestamp, formatTable } from "../format.ts";

// Every subcommand except `list` prints only the image name to stdout, for use in scripts.

function createImagesClient({ session, log }: Context): Images {
  return new Images(session, log);
}

function toImageResult(record: QualifiedImage): CommandResult {
  return { json: record, text: record.image };
}

export async function resolveImage(context: Context, tag: string): Promise<CommandResult> {
  const image = await createImagesClient(context).resolve(tag);
  return { json: { image }, text: image };
}

export async function qualifyImage(
  context: Context,
  image: string,
  flags: { default?: boolean },
): Promise<CommandResult> {
  const record = await createImagesClient(context).qualify(image, { makeDefault: flags.default });
  context.log(flags.default ? "Qualified, and now the default:" : "Qualified:");
  return toImageResult(record);
}

export async function buildImage(
  context: Context,
  config: string | undefined,
  flags: ConfigFlags,
): Promise<CommandResult> {
  const record = await buildImageForConfig(
    context.session,
    getConfigPath(config, flags),
    context.log,
  );
  context.log("Qualified. Configs with these requirements now run in:");
  return toImageResult(record);
}

export async function listImages(context: Context): Promise<CommandResult> {
  const images = await createImagesClient(context).list();
  const rows = images.map((entry) => [
    formatTimestamp(entry.uploaded_at),
    entry.default ? "default" : entry.qualified ? "qualified" : "unqualified",
    entry.tags.join(", "),
    entry.image,
  ]);
  const text =
    rows.length > 0
      ? formatTable([["UPLOADED", "STATE", "TAGS", "IMAGE"], ...rows])
      : "No images yet.";
  return { json: { images }, text };
}
