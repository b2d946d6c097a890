import type { ConfigDocument } from "../extension/config.ts";
import { DAY_S } from "../util/time.ts";
import type { KeyPath } from "../util/tree.ts";

/** `{date}`, with an optional offset in days and an optional format: `{date-1:%Y-%m-%d}`. */
export const DATE_PLACEHOLDER = /\{date([+-]\d{1,4})?(?::([^{}%]*%[^{}]*))?\}/g;
const DEFAULT_FORMAT = "%Y%m%d";

const JINJA_EXPRESSION = /\{\{([^{}]*)\}\}/g;
const AIRFLOW_DATE_VARIABLE =
  /(?<![\w."'])(?:(?:prev_|next_|yesterday_|tomorrow_)?(?:ds|execution_date)(?:_nodash)?|ts(?:_nodash\w*)?|(?:dag_run\.)?logical_date|data_interval_(?:start|end))\b(?!["'])/;
const AIRFLOW_OFFSETS: Readonly<Record<string, string>> = { yesterday_: "-1", tomorrow_: "+1" };

/** The placeholder for a Jinja expression. Undefined if there is no exact equivalent. */
function findEquivalent(expression: string): string | undefined {
  const compact = expression.trim().replaceAll(/\s*([|(),])\s*/g, "$1");
  const [variable, day = "", noDash] =
    /^(?:(yesterday_|tomorrow_)|(?:logical_date|execution_date)\|)?ds(_nodash)?$/.exec(compact) ??
    [];
  if (variable) return `{date${AIRFLOW_OFFSETS[day] ?? ""}${noDash ? "" : ":%Y-%m-%d"}}`;
  const [, sign, days] = /^macros\.ds_add\(ds,([+-]?)(\d+)\)$/.exec(compact) ?? [];
  if (days) return `{date${sign || "+"}${days}:%Y-%m-%d}`;
  const format = /^(?:logical|execution)_date\.strftime\(["']([^"']*)["']\)$/.exec(compact)?.[1];
  return format && `{date:${format}}`;
}

/** Each of Airflow's date macros in `text`, with its placeholder if it has an equivalent. */
export function listAirflowMacros(text: string): { macro: string; equivalent?: string }[] {
  return [...text.matchAll(JINJA_EXPRESSION)].flatMap(([macro, expression = ""]) =>
    AIRFLOW_DATE_VARIABLE.test(expression) ? { macro, equivalent: findEquivalent(expression) } : [],
  );
}

/** The value of each supported strftime directive. */
function getDirectiveValues(date: Date): Map<string, string> {
  const isoDate = date.toISOString().slice(0, 10);
  const [year = "", month = "", day = ""] = isoDate.split("-");
  const dayOfYear = (Date.parse(isoDate) - Date.parse(year)) / (DAY_S * 1000) + 1;
  return new Map([
    ["%Y", year],
    ["%y", year.slice(2)],
    ["%m", month],
    ["%d", day],
    ["%j", String(dayOfYear).padStart(3, "0")],
    ["%F", isoDate],
    ["%%", "%"],
  ]);
}

/** Replaces each date placeholder in the value of `at` with the request's UTC date. */
export function expandDatePlaceholder(
  at: KeyPath,
  text: string,
  { requestedAt, diagnostics }: ConfigDocument,
): string {
  for (const { macro, equivalent } of listAirflowMacros(text)) {
    const fix = equivalent
      ? `Write ${equivalent} instead.`
      : "Write the request's date as {date:%Y-%m-%d}, or an earlier day as {date-1:%Y-%m-%d}.";
    diagnostics.reject(at, `contains the Airflow macro ${macro}, which is not expanded`, fix);
  }
  return text.replaceAll(DATE_PLACEHOLDER, (placeholder, offset = 0, format = DEFAULT_FORMAT) => {
    const timeMs = Date.parse(requestedAt.slice(0, 10)) + Number(offset) * DAY_S * 1000;
    const values = getDirectiveValues(new Date(timeMs));
    return String(format).replaceAll(/%.?/g, (directive) => {
      if (!values.has(directive)) {
        const cause = `${placeholder} has the unsupported directive ${directive}`;
        diagnostics.reject(at, cause, `Use only ${[...values.keys()].join(", ")}.`);
      }
      return values.get(directive) ?? directive;
    });
  });
}
