// Imports no schema, because it runs before the rest of the program loads.
export { restartLastStandby } from "../adapters/python/standby.ts";
