import { raw } from "hono/html";
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { formatDuration, formatTimestamp, getElapsedSeconds } from "../../format.ts";
import { buildListUrl } from "../links.ts";

export type View = JSX.Element;

/** Three filled squares (finished shards) and one outline (the pending root). */
export const LOGO = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><g fill="#239669"><rect width="9" height="9" rx="2.2"/><rect x="11" width="9" height="9" rx="2.2"/><rect y="11" width="9" height="9" rx="2.2"/></g><rect x="11.9" y="11.9" width="7.2" height="7.2" rx="1.6" fill="none" stroke="#239669" stroke-width="1.8"/></svg>`;

interface PageProps {
  readonly title: string;
  /** The deployment or state directory that the runs are read from. */
  readonly dataSource: string;
  readonly refreshMs: number;
  readonly children: Child;
}

export function Page({ title, dataSource, refreshMs, children }: PageProps): View {
  return (
    <>
      {raw("<!doctype html>")}
      <html lang="en">
        <head>
          <meta charset="utf-8" />
          <meta name="viewport" content="width=device-width, initial-scale=1" />
          <title>{`${title} · rootlast`}</title>
          <link rel="icon" href="/logo.svg" />
          <link rel="stylesheet" href="/style.css" />
          <script type="module" src="/live.js" />
        </head>
        <body>
          <header class="site-header">
            <div>
              <a class="brand" href="/">
                <img src="/logo.svg" alt="" width="18" height="18" />
                rootlast
              </a>
              <p class="muted small">{dataSource}</p>
            </div>
          </header>
          <p id="notice" role="status" />
          <main id="main" data-refresh-ms={refreshMs}>
            {children}
          </main>
        </body>
      </html>
    </>
  );
}

export function Card({ title, children }: { title: string; children: Child }): View {
  return (
    <section class="card" id={title.toLowerCase()} aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function StateBadge({
  stateName,
  colourClass = stateName,
}: {
  stateName: string;
  colourClass?: string;
}): View {
  return <span class={`state ${colourClass}`}>{stateName}</span>;
}

export function Labels({ labels }: { labels: Readonly<Record<string, string>> }): View {
  const texts = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return (
    <>
      {texts.map((text) => (
        <a class="label" href={buildListUrl({ label: [text] })}>
          {text}
        </a>
      ))}
    </>
  );
}

export function RelativeTime({ time }: { time: string }): View {
  const [largestUnit] = formatDuration(getElapsedSeconds(time, null)).split(" ");
  return (
    <time datetime={time} title={formatTimestamp(time)}>
      {largestUnit} ago
    </time>
  );
}

export function Command({ text }: { text: string }): View {
  return (
    <div class="command">
      <code>{text}</code>
      <button type="button" data-copy={text} aria-label={`Copy ${text}`}>
        Copy
      </button>
    </div>
  );
}

type Properties = readonly (readonly [name: string, value: Child])[];

/** Renders name-value pairs, as a row of metrics if `large` is set. Empty values are omitted. */
export function PropertyList({ entries, large }: { entries: Properties; large?: boolean }): View {
  return (
    <dl class={large ? "metrics" : "properties small"}>
      {entries
        .filter(([, value]) => Boolean(value))
        .map(([name, value]) => (
          <div>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function ErrorMessage({ message }: { message: string }): View {
  return (
    <p id="error-message" class="card callout failed multiline">
      {message}
    </p>
  );
}
