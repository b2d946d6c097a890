// Selects the package indexes that uv uses.
import { removeUrlCredentials } from "../../util/url-credentials.ts";
import { expandVariables } from "./index-credentials.ts";

const INDEX_URL_OPTION = "--index-url ";

export function formatIndexUrlOption(url: string): string {
  return `${INDEX_URL_OPTION}${url}`;
}

/**
 * Separates the `--index-url` lines from the lines of a requirements file. uv lets UV_DEFAULT_INDEX
 * override that option, and pip does not, so `args` replace the default index on the command line.
 * `lines` keep the index as an extra one, which supplies the credentials that `args` omit.
 */
export function extractDefaultIndex(lines: readonly string[]): { lines: string[]; args: string[] } {
  const isIndexUrl = (line: string): boolean => line.startsWith(INDEX_URL_OPTION);
  const url = lines.findLast(isIndexUrl)?.split(/\s+/)[1];
  if (url === undefined) return { lines: [...lines], args: [] };
  const expandedUrl = expandVariables(removeUrlCredentials(url));
  return {
    lines: [`--extra-index-url ${url}`, ...lines.filter((line) => !isIndexUrl(line))],
    args: [`--default-index=${removeUrlCredentials(expandedUrl)}`],
  };
}
