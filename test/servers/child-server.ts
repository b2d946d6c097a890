import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import type { RunningServer } from "./grpc.ts";

export async function findFreePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

interface ChildServerOptions extends Pick<SpawnOptions, "cwd" | "env"> {
  readonly port: number;
  /** Called with each line of stdout and stderr. */
  readonly onLine?: (line: string) => void;
}

/** Starts a program, and resolves once it listens on `port`. It is killed when this process exits. */
export async function startChildServer(
  program: string,
  args: readonly string[],
  { port, onLine, ...options }: ChildServerOptions,
): Promise<RunningServer & { pid: number }> {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const startupOutput: string[] = [];
  let listening = false;
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      if (!listening) startupOutput.push(line);
      onLine?.(line);
    });
  }
  const killChild = () => child.kill("SIGKILL");
  process.on("exit", killChild);
  let hasExited = false;
  const closed = once(child, "close")
    .catch((error: unknown) => startupOutput.push(String(error)))
    .finally(() => {
      hasExited = true;
      process.off("exit", killChild);
    });

  while (!(listening = await isListening(port))) {
    if (hasExited) throw new Error(`${program} did not start:\n${startupOutput.join("\n")}`);
    await setTimeout(5);
  }
  return {
    host: `127.0.0.1:${port}`,
    pid: child.pid!,
    async close() {
      killChild();
      await closed;
    },
  };
}
