import { parseBatchEvent } from "./on-batch.ts";
import { parseConfigEvent } from "./on-config.ts";
import { parseReceiptEvent } from "./on-receipt.ts";
import { parseRequestEvent } from "./on-request.ts";
import { parsePublishEvent } from "./publish.ts";
import type { EventParser } from "./push.ts";
import { parseSweepEvent } from "./sweep.ts";
import type topology from "./topology.json";

export type FunctionName = keyof (typeof topology)["functions"];

export const EVENT_PARSERS: Record<FunctionName, EventParser> = {
  "on-config": parseConfigEvent,
  "on-request": parseRequestEvent,
  "on-receipt": parseReceiptEvent,
  "on-batch": parseBatchEvent,
  publish: parsePublishEvent,
  sweep: parseSweepEvent,
};
