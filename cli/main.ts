import { CommanderError } from "commander";
import { EXIT_CODES } from "./context.ts";
import { program } from "./program.ts";
import { reportError } from "./report.ts";
import { Terminal } from "./terminal.ts";

const streams = [process.stdout, process.stderr];

// Ignore EPIPE: a consumer such as `head` may close the pipe before the command finishes.
for (const stream of streams) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") process.exit(EXIT_CODES.failed);
  });
}

async function runProgram(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) {
      const message = error.code === "commander.help" ? "Missing command." : error.message;
      process.exitCode = reportError(
        {
          kind: "refused",
          message: `${message}\n  Fix: Add --help to see the usage.`,
          exitCode: EXIT_CODES.rejected,
        },
        process.argv.includes("--json"),
        new Terminal(),
      );
    }
  }

  // Flush and exit explicitly: a request still pending after a timeout or signal would keep the event
  // loop alive.
  await Promise.all(streams.map((stream) => new Promise((resolve) => stream.write("", resolve))));
  process.exit();
}

void runProgram();
