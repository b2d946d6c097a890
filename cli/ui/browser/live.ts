import { Idiomorph } from "idiomorph";

const RETRY_DELAY_MS = 5000;

/** An element with `data-preserve` keeps its content until the server changes that value. */
function isPreserved(node: Node, next: Node): boolean {
  if (!(node instanceof HTMLElement) || node.dataset.preserve === undefined) return false;
  return next instanceof HTMLElement && next.dataset.preserve === node.dataset.preserve;
}

/** Refetches `url` and morphs `element` in place, preserving focus, scroll and selection. */
async function refreshElement(element: HTMLElement, url: string): Promise<void> {
  const response = await fetch(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const updatedElement = page.getElementById(element.id);
  if (!response.ok || !updatedElement)
    throw new Error(page.querySelector("#error-message")?.textContent ?? "");
  await Idiomorph.morph(element, updatedElement, {
    callbacks: {
      // Preserve expanded <details> elements and form input.
      beforeAttributeUpdated: (name) => name !== "open",
      beforeNodeMorphed: (node, next) => !isPreserved(node, next),
    },
  });
}

async function pollForUpdates(main: HTMLElement): Promise<void> {
  const notice = document.getElementById("notice");
  let errorText = "";
  for (;;) {
    // The server sets the interval from the run state and the page's render time.
    const waitMs = errorText ? RETRY_DELAY_MS : Number(main.dataset.refreshMs ?? RETRY_DELAY_MS);
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    if (document.hidden) continue;
    try {
      await refreshElement(main, location.href);
      errorText = "";
      await loadSamples();
    } catch (error) {
      const serverMessage =
        error instanceof Error && !(error instanceof TypeError) && error.message;
      errorText = `This page is out of date. ${serverMessage || "Is rootlast ui still running?"}`;
    }
    if (notice && notice.textContent !== errorText) notice.textContent = errorText;
  }
}

/** Loaded in a separate request, because reading records starts a Python process. */
async function loadSamples(): Promise<void> {
  const container = document.getElementById("samples");
  const url = container?.dataset.url;
  if (!container || url === undefined) return;
  const response = await fetch(url);
  delete container.dataset.url;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const content = page.getElementById("sample-list") ?? page.getElementById("error-message");
  container.replaceChildren(content ?? "");
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || target.dataset.copy === undefined) return;
  void navigator.clipboard.writeText(target.dataset.copy).then(() => {
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });
});

// On failure, the next refresh retries and displays the error.
await loadSamples().catch(() => {});
const main = document.querySelector("main");
if (main) void pollForUpdates(main);
