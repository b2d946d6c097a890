export { restartLastStandby } from "../app/standby.ts";
