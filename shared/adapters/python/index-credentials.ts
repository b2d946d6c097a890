// A lock has no credentials. Those of the requirement inputs stay in this process's memory.
import { unescape } from "node:querystring";
import { listUrlsWithCredentials, removeUrlCredentials } from "../../util/url-credentials.ts";

/** The user name and password, by the URL's origin. */
const userInfoByOrigin = new Map<string, string>();

export function rememberCredentials(text: string): void {
  for (const url of listUrlsWithCredentials(text)) {
    const origin = URL.parse(removeUrlCredentials(url))?.origin;
    const userInfo = /\/\/([^/]*)@/.exec(url)?.[1];
    if (origin && userInfo) userInfoByOrigin.set(origin, userInfo);
  }
}

export function restoreCredentials(text: string): string {
  return text.replaceAll(/https?:\/\/[^\s/]+/g, (authority) => {
    const userInfo = userInfoByOrigin.get(URL.parse(authority)?.origin ?? "");
    return userInfo
      ? removeUrlCredentials(authority).replace("//", () => `//${userInfo}@`)
      : authority;
  });
}

/** Expands `${NAME}` from the environment, as pip does in a requirements file. */
export function expandVariables(text: string): string {
  return text.replaceAll(/\$\{(\w+)\}/g, (_, name: string) => process.env[name] ?? "");
}

/** The `Authorization` header for `url`. Undefined if its origin has no credentials. */
export function getAuthorization(url: string): string | undefined {
  const userInfo = userInfoByOrigin.get(URL.parse(url)?.origin ?? "");
  if (userInfo === undefined) return undefined;
  const expanded = expandVariables(userInfo);
  const decoded = unescape(expanded.includes(":") ? expanded : `${expanded}:`);
  return `Basic ${Buffer.from(decoded).toString("base64")}`;
}
