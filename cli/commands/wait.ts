export { followRun as executeCommand } from "../follow.ts";
