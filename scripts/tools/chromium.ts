import { existsSync } from "node:fs";
import { runCommand } from "./install.ts";

const DEBIAN_CHROMIUM = "/usr/bin/chromium";

/** Returns the path in `CHROMIUM`, or else Debian's Chromium, whose installation requires root. */
export function installChromium(): string {
  if (process.env.CHROMIUM) return process.env.CHROMIUM;
  if (!existsSync(DEBIAN_CHROMIUM)) {
    console.error("Installing Chromium with apt-get. To use your own, set CHROMIUM to its path.");
    runCommand("apt-get", ["update", "-qq"]);
    runCommand("apt-get", ["install", "-qq", "--no-install-recommends", "chromium", "fonts-inter"]);
  }
  return DEBIAN_CHROMIUM;
}
