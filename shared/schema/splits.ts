import * as z from "zod";
import { RunBlock } from "./config-blocks.ts";
import { createIntegerSchema, createPatternSchema } from "./config-values.ts";

/** The group's document stores the config of each split, and Firestore limits it to 1 MiB. */
export const MAX_SPLITS = 16;

/**
 * A directory name on any file system. It has no hyphen, so the run ID `<run>-<split>` cannot equal
 * that of another split's annotation run, `<run>-<split>-<set>`.
 */
export const SPLIT_NAME = /^[a-z][a-z\d_]{0,31}$/;
export const SPLIT_NAME_RULE = "1 to 32 lowercase letters, digits or `_`, starting with a letter";

export const GenerateRunBlock = RunBlock.extend({
  splits: z
    .record(z.string(), createIntegerSchema(1))
    .describe("In place of num_samples: the samples of each split, published at <path>/<split>.")
    .optional(),
  split: createPatternSchema(SPLIT_NAME, SPLIT_NAME_RULE, "train")
    .describe("With num_samples: generate the samples of this one split, at <path>.")
    .optional(),
});
