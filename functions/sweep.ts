import type { EventParser } from "./push.ts";

export const parseSweepEvent: EventParser = ({ id }) => ({ type: "sweep", id });
