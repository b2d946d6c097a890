import type { ServiceContext } from "../extension/context.ts";
import { StoredResponse } from "../schema/messages.ts";

type DocumentContext = Pick<ServiceContext, "documents">;

export async function loadResponse(
  id: string,
  { documents }: DocumentContext,
): Promise<StoredResponse | undefined> {
  const [document] = await documents.get([`answers/${id}`]);
  return document && StoredResponse.parse(document.fields);
}

/** Create-only. Returns false if the request already has a response. */
export function createResponse(
  response: StoredResponse,
  { documents }: DocumentContext,
): Promise<boolean> {
  const collections = response.problems.length > 0 ? ["answers", "rejections"] : ["answers"];
  return documents.commit(
    collections.map((name) => ({
      path: `${name}/${response.id}`,
      set: response,
      ifRevision: null,
    })),
  );
}

/** Newest first. */
export async function listRejections(
  limit: number,
  { documents }: DocumentContext,
): Promise<StoredResponse[]> {
  const orderBy = { field: "created_at", direction: "desc" } as const;
  const rejections = await documents.query({ collection: "rejections", orderBy, limit });
  return rejections.flatMap(({ fields }) => StoredResponse.safeParse(fields).data ?? []);
}
