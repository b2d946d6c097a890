// Preloaded into the CLI with `--import`. Sends it SIGKILL after the first committed file operation
// whose description, `write <path>` or `delete <path>`, matches the regular expression KILL_AFTER.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const pattern = new RegExp(process.env.KILL_AFTER!);
const { renameSync, unlinkSync } = fs;
const { link } = fs.promises;

function killIfMatching(operation: string) {
  if (pattern.test(operation)) process.kill(process.pid, "SIGKILL");
}

fs.renameSync = (source, target) => {
  renameSync(source, target);
  killIfMatching(`write ${String(target)}`);
};
fs.promises.link = async (source, target) => {
  await link(source, target);
  killIfMatching(`write ${String(target)}`);
};
fs.unlinkSync = (path) => {
  unlinkSync(path);
  killIfMatching(`delete ${String(path)}`);
};
syncBuiltinESMExports();
