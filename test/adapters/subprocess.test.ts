import { expect, test } from "vitest";
import { runSubprocess } from "../../shared/adapters/local/subprocess.ts";

test("runSubprocess returns all of stdout, and the last 64 KiB of stderr", async () => {
  const script = "head -c 1000000 /dev/zero; head -c 5000000 /dev/zero >&2; printf end >&2; exit 3";
  const { code, stdout, stderr } = await runSubprocess({ command: "sh", args: ["-c", script] });
  expect([code, stdout.length, stderr.length]).toEqual([3, 1_000_000, 64 * 1024]);
  expect(stderr.slice(-3)).toBe("end");
});
