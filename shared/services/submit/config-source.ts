import { isUtf8 } from "node:buffer";
import { isAllowed } from "../../config/policy.ts";
import { TOO_LARGE } from "../../config/syntax/errors.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { MAX_CONFIG_BYTES } from "../../schema/limits.ts";
import type { Rejection } from "../../schema/problem.ts";
import type { ConfigSource } from "../../schema/run.ts";
import { catchPermanentError, type InputError, PermanentError } from "../../util/errors.ts";
import { isGcsUri, mapBucketUri, parseGcsUri } from "../../util/uri.ts";

interface SourceOptions {
  readonly generation?: string | undefined;
  /** JSON text. */
  readonly overrides: string | null;
  readonly requestedAt: string;
}

/** Reads the config at a `gs://` URI or an absolute path. Undefined if it does not exist. */
export async function readConfigSource(
  location: string,
  { generation, overrides, requestedAt }: SourceOptions,
  { environment, objects }: Pick<ServiceContext, "environment" | "objects">,
): Promise<ConfigSource | Rejection | undefined> {
  const { deployment, bucketDirectory } = environment;
  const rejectSource = ({ cause, fix }: InputError): Rejection => ({
    problems: [{ path: "", cause, fix, file: location.slice(0, 1024) }],
  });
  // A request to a deployment must not read the function's file system.
  const parsed = !deployment && location.startsWith("/") ? location : parseGcsUri(location);
  if (typeof parsed !== "string") return rejectSource(parsed);
  if (deployment && !isAllowed(deployment, { kind: "read_prefixes", value: parsed })) {
    return rejectSource({
      cause: "is outside the config bucket and the deployment's read prefixes",
      fix: `Copy the config to gs://${deployment.config_bucket}.`,
    });
  }
  const uri = isGcsUri(parsed) ? mapBucketUri(parsed, bucketDirectory) : parsed;
  const content = await catchPermanentError(
    objects.read(uri, { generation, maxBytes: MAX_CONFIG_BYTES }),
  );
  if (content === undefined) return undefined;
  if (content instanceof PermanentError) {
    const { code, message, remedy } = content;
    return rejectSource(code === "too_large" ? TOO_LARGE : { cause: message, fix: remedy });
  }
  if (!isUtf8(content.bytes))
    return rejectSource({ cause: "is not UTF-8 text", fix: "Save it as UTF-8." });
  const text = new TextDecoder().decode(content.bytes);
  return { text, uri, overrides, requested_at: requestedAt };
}
