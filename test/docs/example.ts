// Extracts a page's opening example: the code blocks above its first `##` heading.
//
// - A block whose preceding line ends with "`NAME`:" is the file NAME.
// - Each line of an `sh` block is a command, which must exit with 0, or with N if its comment is
//   "# exits with N".
// - The commands of an `sh gcp` block need Google Cloud.

export interface ExampleCommand {
  readonly line: string;
  readonly exitCode: number;
  readonly needsGoogleCloud: boolean;
}

export interface Example {
  readonly files: ReadonlyMap<string, string>;
  readonly commands: readonly ExampleCommand[];
}

const CODE_BLOCK = /(?:`(?<name>[\w./-]+)`:\n\n)?^```(?<info>[^\n]*)\n(?<code>.*?)^```$/gms;

export function extractExample(markdown: string): Example {
  const files = new Map<string, string>();
  const commands: ExampleCommand[] = [];
  for (const { groups } of markdown.split(/^## /m)[0]!.matchAll(CODE_BLOCK)) {
    const { name, info, code = "" } = groups!;
    if (info === "sh" || info === "sh gcp") {
      for (const text of code.trim().split("\n")) {
        commands.push({
          line: text.replace(/\s+#.*/, "").replace(/^npx /, ""),
          exitCode: Number(/# exits with (\d+)/.exec(text)?.[1] ?? 0),
          needsGoogleCloud: info === "sh gcp",
        });
      }
    } else if (name !== undefined) {
      files.set(name, code);
    }
  }
  return { files, commands };
}
