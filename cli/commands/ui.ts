import { createValidationError } from "../../shared/client/errors.ts";
import type { Context } from "../context.ts";
import { serveUi } from "../ui/server.ts";

export async function executeCommand(
  context: Context,
  { port }: { readonly port: number },
): Promise<never> {
  const url = await serveUi(context, port).catch((error: unknown) => {
    if (!(error instanceof Error && "syscall" in error && error.syscall === "listen")) throw error;
    throw createValidationError(
      `Cannot use port ${port}: ${error.message}`,
      "Choose a different port, or omit --port.",
    );
  });
  context.reportEarly({ json: { url }, text: url });
  context.log("Open this URL in a browser. Press Ctrl-C to stop the server.");
  context.setInterruptHint("No run is affected.");
  return new Promise(() => {});
}
