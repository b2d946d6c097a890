import type { RunState, RunStatus } from "../../shared/client/index.ts";
import { isLocal } from "../views/status.ts";

export interface ListQuery {
  readonly state?: RunState | "rejected" | undefined;
  /** Label filters, as `key=value`. */
  readonly label?: readonly string[] | undefined;
  readonly after?: string | undefined;
}

export function buildListUrl({ state, label = [], after }: ListQuery): string {
  return buildUrl("/", [
    ["state", state],
    ...label.map((filter) => ["label", filter]),
    ["after", after],
  ]);
}

/** `id` is a query parameter, so characters such as `/` and `..` cannot alter the path. */
export function buildRunUrl(
  id: string,
  local: boolean,
  range?: { from: number; to: number },
): string {
  return buildUrl("/run", [
    ...getRunParameters(id, local),
    ["from", range?.from],
    ["to", range?.to],
  ]);
}

export function buildSamplesUrl(run: RunStatus): string {
  return buildUrl("/samples", getRunParameters(run.run_id, isLocal(run)));
}

/** `url` comes from a stored run document and is untrusted: only Cloud Console URLs are linked. */
export function getTrustedConsoleUrl(url: string | null): string | undefined {
  return url?.startsWith("https://console.cloud.google.com/") ? url : undefined;
}

type QueryParameter = readonly (string | number | undefined)[];

function getRunParameters(id: string, local: boolean): QueryParameter[] {
  return [
    ["id", id],
    ["local", local ? 1 : undefined],
  ];
}

function buildUrl(path: string, parameters: readonly QueryParameter[]): string {
  const definedParameters = parameters.filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(
    definedParameters.map(([key, value]): [string, string] => [String(key), String(value)]),
  );
  return query.size === 0 ? path : `${path}?${query.toString()}`;
}
