import * as z from "zod";
import { WorkError } from "./receipt.ts";
import { Count, Sha256, WorkId } from "./values.ts";

/** The response to `preview` for the generate task. */
export const GeneratePreview = z.object({
  route: z.literal("generate"),
  samples: Count,
  seconds_per_sample: z.number(),
  /** Extrapolated to the whole run from the previewed samples. */
  total_bytes: Count,
  core_hours: z.number(),
  /** Samples that differed when generated twice. */
  unrepeatable_indices: z.array(Count),
  /** Each field or column of the first sample, with its type, such as `complex64[4096]`. */
  fields: z.record(z.string(), z.string()),
});
export type GeneratePreview = z.infer<typeof GeneratePreview>;

/** The response to a `replay` that did not fail. */
export const ReplayResult = z.object({
  work_id: WorkId,
  samples: Count,
  record_count: Count,
  seconds: z.number(),
});
export type ReplayResult = z.infer<typeof ReplayResult>;

/** The response to `probe`: the hash of one encoded built-in record. */
export const ProbeResult = z.object({ sha256: Sha256 });
export type ProbeResult = z.infer<typeof ProbeResult>;

/** What any command prints when it exits with 1. */
export const WorkerFailure = z.object({ error: WorkError });
export type WorkerFailure = z.infer<typeof WorkerFailure>;

const Interval = z.tuple([z.number(), z.number()]);
const NamedText = z.object({ name: z.string(), text: z.string() });

/** A grayscale image for the web UI. */
export const Spectrogram = z.object({
  field: z.string(),
  width: Count,
  height: Count,
  /** Base64, one byte per pixel (0 is the lowest power), row-major, highest frequency first. */
  pixels: z.string(),
  /** The axis ranges. Null if the dataset has no sample rate. */
  time_s: Interval.nullable(),
  frequency_hz: Interval.nullable(),
});
export type Spectrogram = z.infer<typeof Spectrogram>;

/** The response to `show`. Every string in it comes from the dataset, and is untrusted. */
export const ShowResponse = z.object({
  uri: z.string(),
  dataset_id: z.string(),
  snapshot_id: z.string(),
  record_count: Count,
  /** The root's metadata, such as its provenance. */
  metadata: z.array(NamedText),
  /** The number of leading records that `fields` and `labels` describe. */
  surveyed: Count,
  fields: z.array(
    z.object({
      name: z.string(),
      dtype: z.string(),
      /** Null where records differ. */
      shape: z.array(Count.nullable()),
      axes: z.array(z.string()),
    }),
  ),
  /** Each label's range or most frequent values, as in "5.1 to 29.9, median 17.2". */
  labels: z.array(NamedText),
  annotation_sets: z.array(z.string()),
  samples: z.array(
    z.object({
      index: Count,
      id: z.string(),
      labels: z.array(NamedText),
      /** One for each annotation set: its caption, its other values, or why it has none. */
      captions: z.array(NamedText),
      /** Null for a record with no IQ or spectrogram field. */
      spectrogram: Spectrogram.nullable(),
    }),
  ),
  /** The path of the PNG file, if one was written. */
  png: z.string().nullable(),
});
export type ShowResponse = z.infer<typeof ShowResponse>;

/** The response to `preview` for an annotation run: its first rows. */
export const AnnotatePreview = z.object({
  route: z.literal("annotate"),
  /** `text` is the caption, the row's other values, or why it has none. Untrusted. */
  rows: z.array(
    z.object({
      index: Count,
      id: z.string(),
      status: z.enum(["success", "skipped", "failed"]),
      text: z.string(),
    }),
  ),
  input_tokens: Count,
  output_tokens: Count,
});
export type AnnotatePreview = z.infer<typeof AnnotatePreview>;

/** The response to `preview` for a transform: the result for its first input rows. */
export const TransformPreview = z.object({
  route: z.literal("transform"),
  /** These two cover the whole input. */
  file_count: Count,
  byte_count: Count,
  input_row_count: Count,
  output_row_count: Count,
  seconds: z.number(),
  /** The type of each output column or field. */
  fields: z.record(z.string(), z.string()),
  /** The first output rows, with each value as shortened text. Untrusted. */
  rows: z.array(z.record(z.string(), z.string())),
});
export type TransformPreview = z.infer<typeof TransformPreview>;
