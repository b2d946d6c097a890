import { RunRequest } from "../schema/messages.ts";
import { createRejection, type Rejection } from "../schema/problem.ts";
import { parseExactJson, parseJson } from "../util/json.ts";

/** Larger than any config, so that an oversized config gets the more specific error. */
const MAX_REQUEST_BYTES = 512 * 1024;

/** `config` and `overrides` are also given as text, in which each number keeps its literal form. */
export type ParsedRequest = RunRequest & {
  readonly configText?: string | undefined;
  readonly overridesText?: string | undefined;
};

function rejectMessage(reason: string): Rejection {
  const fix = 'Send JSON such as {"action": "run", "config_uri": "gs://…/config.yaml"}.';
  return createRejection("", `the message is not a request: ${reason}`, fix);
}

export function parseRequest(data: Uint8Array): ParsedRequest | Rejection {
  if (data.length > MAX_REQUEST_BYTES) {
    return rejectMessage(`it is larger than ${MAX_REQUEST_BYTES} bytes`);
  }
  const parsed = parseJson(RunRequest, data);
  if ("error" in parsed) return rejectMessage(parsed.error);
  const request = parsed.value;
  if (request.action === "cancel") return request;
  const configCount = [request.config, request.config_uri].filter((v) => v !== undefined).length;
  if (configCount > 1 || (configCount === 0 && request.action === "run")) {
    return rejectMessage("it needs one of config and config_uri");
  }
  try {
    const { config, overrides } = parseExactJson(new TextDecoder().decode(data));
    const configText = typeof config === "string" ? config : JSON.stringify(config, null, 1);
    return { ...request, configText, overridesText: JSON.stringify(overrides, null, 1) };
  } catch {
    return rejectMessage("it repeats a key, or is nested too deeply");
  }
}
