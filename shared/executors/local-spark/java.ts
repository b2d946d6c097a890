import { globSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import type { Runtime } from "../../config/spark.ts";
import { PermanentError } from "../../util/errors.ts";

/** Where the package managers of Linux and macOS, and SDKMAN!, install Java. */
const INSTALLATION_PATTERNS = [
  "/usr/lib/jvm/*",
  "/Library/Java/JavaVirtualMachines/*/Contents/Home",
  "{/opt/homebrew,/usr/local}/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
  join(homedir(), ".sdkman/candidates/java/*"),
];

interface JavaInstallation {
  readonly home: string;
  readonly version: number;
}

/** Returns `[]` if `executable` is not part of a Java installation. */
function readInstallation(executable: string): JavaInstallation[] {
  try {
    const home = join(realpathSync(executable), "../..");
    const release = readFileSync(join(home, "release"), "utf8");
    const version = /^JAVA_VERSION="(?:1\.)?(\d+)/m.exec(release)?.[1];
    return version === undefined ? [] : [{ home, version: Number(version) }];
  } catch {
    return [];
  }
}

/** In order of precedence: JAVA_HOME, PATH, and the usual installation directories. */
export function listJavaInstallations(): JavaInstallation[] {
  const { JAVA_HOME, PATH = "" } = process.env;
  return [
    ...(JAVA_HOME ? [join(JAVA_HOME, "bin")] : []),
    ...PATH.split(delimiter),
    ...globSync(INSTALLATION_PATTERNS).map((home) => join(home, "bin")),
  ].flatMap((directory) => readInstallation(join(directory, "java")));
}

/** Prefers the runtime's Java version to the other one that its Spark supports. */
export function selectJavaHome(
  installations: readonly JavaInstallation[],
  { spark, java }: Runtime,
): string {
  const supportedVersions = [java, spark.startsWith("3.") ? 11 : 17];
  const [selected] = supportedVersions.flatMap((expected) =>
    installations.filter(({ version }) => version === expected),
  );
  if (selected) return selected.home;
  const foundVersions = [...new Set(installations.map(({ version }) => version))];
  throw new PermanentError(
    `Spark ${spark} requires Java ${supportedVersions.join(" or ")}; found ${foundVersions.join(", ") || "none"}.`,
    [
      "Install it with one of these commands, or set JAVA_HOME to an installation:",
      `  Debian, Ubuntu: sudo apt install openjdk-${java}-jre-headless`,
      `  Red Hat:        sudo dnf install java-${java}-openjdk-headless`,
      `  macOS:          brew install openjdk@${java}`,
      `  Any system:     unpack https://adoptium.net/temurin/releases/?version=${java}, and set JAVA_HOME`,
    ].join("\n"),
  );
}
