import { type ProgramFile, splitFragment } from "../../schema/program-files.ts";
import type { RunRef } from "../../schema/run.ts";
import type { Code, Program } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { getRunStagingUri } from "./locations.ts";

/** Includes the entry and the name, so that two files with the same checksum remain distinct. */
function getFileDigest({ entry, name, size, crc32c, ...file }: ProgramFile): string {
  const version = file.sha256 ?? file.generation;
  return sha256(JSON.stringify([entry, name, size, crc32c, version])).slice(0, 32);
}

export function getStagedProgramFileUri(run: RunRef, file: ProgramFile): string {
  return `${getRunStagingUri(run)}/code/${getFileDigest(file)}/${file.name}`;
}

/** `configUri` is the URI of an uploaded config. */
export function getProgramManifestUri(configUri: string): string {
  return `${configUri}.program/manifest`;
}

/** The name has no extension, so a job's JSON or YAML file is never taken for a config. */
export function getUploadedProgramFileUri(configUri: string, file: ProgramFile): string {
  return `${configUri}.program/${getFileDigest(file)}`;
}

export function addProgramFiles(code: Code, program_files: ProgramFile[]): Code {
  const identities = program_files.map((file) => `${file.key} ${getFileDigest(file)}`).sort();
  return { ...code, hash: sha256(JSON.stringify([code.hash, identities])), program_files };
}

/** A job's plan, and the earlier codes of a run, do not list the files. */
export function omitProgramFiles({ program_files: _omitted, ...code }: Code): Code {
  return code;
}

/** Each file's digest, by the name that an error message shows. */
export function listProgramFileDigests(files: readonly ProgramFile[] = []): [string, string][] {
  return files.map((file) => {
    const { entry, name } = file;
    const isExactName = entry !== null && splitFragment(entry)[0].endsWith(name);
    return [isExactName ? entry : name, getFileDigest(file)];
  });
}

/** Replaces each pinned entry of `program` with the staged copies of its files. */
export function toStagedProgram(
  run: RunRef,
  program: Program,
  { program_files = [] }: Code,
): Program {
  const stageEntries = (key: ProgramFile["key"], entries: readonly string[]): string[] => {
    const filesByEntry = Map.groupBy(
      program_files.filter((file) => file.key === key),
      ({ entry }) => entry,
    );
    return [...entries, null].flatMap((entry) => {
      const [, fragment] = splitFragment(entry ?? "");
      const uris = filesByEntry
        .get(entry)
        ?.map(
          (file) => getStagedProgramFileUri(run, file) + (file.alias ? `#${file.alias}` : fragment),
        );
      return uris ?? entry ?? [];
    });
  };
  return {
    ...program,
    main: stageEntries("main", [program.main])[0] ?? program.main,
    jars: stageEntries("jars", program.jars),
    files: stageEntries("files", program.files),
    py_files: stageEntries("py_files", program.py_files),
    archives: stageEntries("archives", program.archives),
  };
}
