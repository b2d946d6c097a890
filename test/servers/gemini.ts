import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import * as z from "zod";

/** An HTTP status and a body. Undefined closes the connection without a response. */
type GeminiResponse = readonly [number, object] | undefined;

const Request = z.object({
  contents: z.tuple([z.object({ parts: z.tuple([z.object({ text: z.string() })]) })]),
});

const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 3 };

export function createTextResponse(text: string): GeminiResponse {
  const candidate = { content: { role: "model", parts: [{ text }] }, finishReason: "STOP" };
  return [200, { candidates: [candidate], usageMetadata }];
}

export function createBlockedResponse(): GeminiResponse {
  return [200, { promptFeedback: { blockReason: "SAFETY" }, usageMetadata }];
}

export function createErrorResponse(code: number, message = "Injected error."): GeminiResponse {
  return [code, { error: { code, message, status: "UNKNOWN" } }];
}

/** Gemini's `generateContent`. `env` points the real client at this server. */
export async function startGemini(
  respond: (prompt: string, key: string) => GeminiResponse | Promise<GeminiResponse>,
) {
  const http = createServer((request, response) => {
    const handleRequest = async () => {
      const prompt = Request.parse(await json(request)).contents[0].parts[0].text;
      const result = await respond(prompt, String(request.headers["x-goog-api-key"]));
      if (result === undefined) response.destroy();
      else response.writeHead(result[0]).end(JSON.stringify(result[1]));
    };
    handleRequest().catch(() => response.destroy());
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}`;
  return {
    env: { GOOGLE_GEMINI_BASE_URL: url, GOOGLE_VERTEX_BASE_URL: url, NO_GCE_CHECK: "true" },
    async close() {
      http.closeAllConnections();
      await once(http.close(), "close");
    },
  };
}
