import * as z from "zod";
import {
  DataprocBlock,
  ImageUri,
  ProjectId,
  RequirementsPath,
  RunBlock,
} from "../../schema/config-blocks.ts";
import {
  createBlockSchema,
  createDecimalSchema,
  createDurationSchema,
  createIntegerSchema,
  createPatternSchema,
  Settings,
  Text,
  TextList,
} from "../../schema/config-values.ts";
import { HOUR_S } from "../../util/time.ts";

export const DEFAULT_ANNOTATOR = "caption.declared.v1";

export const AnnotationBlock = createBlockSchema({
  dataset: Text.describe("The published dataset. Omitted in a generation config."),
  name: createPatternSchema(
    /^[A-Za-z\d][\w.-]{0,127}$/,
    "up to 128 letters, digits, dots, dashes and underscores",
    "captions",
  ).describe("The annotation set's name."),
  template: Text.describe(
    `An annotator's name, or ./file.py:function. Default ${DEFAULT_ANNOTATOR}.`,
  ),
  declared_evidence: createBlockSchema({
    quantities: TextList.describe("The quantities that a caption uses. Default all."),
  }),
  settings: Settings.describe("A plugin annotator's settings."),
  max_failed_fraction: createDecimalSchema(0, 1).describe(
    "The fraction of rows that may fail. Default 0.1.",
  ),
  inference: createBlockSchema({
    model: createPatternSchema(/^[\w./@-]+$/, "a model's name", "gemini-3.8-flash").describe(
      "Required.",
    ),
    concurrency: createIntegerSchema(1, 1024).describe(
      "Concurrent requests across the run. Default 8.",
    ),
    timeout: createDurationSchema(0.1, HOUR_S).describe("The timeout of one request. Default 60s."),
    api_key_secret: Text.describe("A Secret Manager version. Without it, Vertex AI is called."),
    project: ProjectId.describe("The project for Vertex AI. Default the batch's."),
    location: createPatternSchema(/^[a-z][a-z\d-]*$/, "a location", "global").describe(
      "Default global.",
    ),
  }).describe("Generate the captions with a Gemini model."),
  dataproc: DataprocBlock.extend({
    image_digest: ImageUri.describe("An alias of `image_uri`.").optional(),
  }).describe("Keys that override those of `executor.dataproc` for the annotation run."),
});
export type AnnotationBlock = z.infer<typeof AnnotationBlock>;

export const AnnotateBlocks = z
  .object({
    annotation: AnnotationBlock.describe(
      "Annotate a published dataset, or the one that this config generates.",
    ),
    run: RunBlock.pick({ run_id: true, shard_size: true, include: true }),
    requirements: RequirementsPath,
  })
  .partial();
