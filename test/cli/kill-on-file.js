// Preloaded with `node --import`. Sends SIGKILL to the process before the first I/O or timer
// callback at which a file matches the glob TEST_KILL_ON_FILE. Polling from the test process would
// miss stages that last only a few milliseconds.
import { createHook } from "node:async_hooks";
import { existsSync, readdirSync } from "node:fs";
import { matchesGlob } from "node:path";

// `globSync` calls `lstatSync`, which overwrites the buffer that a pending `stat` callback reads.
function hasMatch(path, [segment, ...rest]) {
  if (!existsSync(path)) return false;
  if (segment === undefined) return true;
  if (!segment.includes("*")) return hasMatch(`${path}/${segment}`, rest);
  return readdirSync(path).some(
    (name) => matchesGlob(name, segment) && hasMatch(`${path}/${name}`, rest),
  );
}

createHook({
  trackPromises: false,
  before() {
    if (hasMatch(".", process.env.TEST_KILL_ON_FILE.split("/")))
      process.kill(process.pid, "SIGKILL");
  },
}).enable();
