import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { inject } from "vitest";
import type { Project } from "./project.ts";

export interface AnnotationRow {
  status: string;
  detail: string | null;
  values: { caption?: string; evidence?: Record<string, unknown> };
  provenance: Record<string, unknown>;
  labels: Record<string, number>;
  shapes: Record<string, number[]>;
}

/** Runs a subcommand of annotations.py on the project's dataset, and parses its JSON output. */
export function runAnnotationScript(project: Project, subcommand: string, ...args: string[]) {
  const argv = [join(import.meta.dirname, "annotations.py"), subcommand, project.dataset, ...args];
  return JSON.parse(execFileSync(inject("python"), ["-P", ...argv], { encoding: "utf8" }));
}

/** Reads the rows of each annotation set with the Signal Dataset library. */
export function readAnnotationSets(project: Project): Record<string, AnnotationRow[]> {
  return runAnnotationScript(project, "read_annotations");
}
