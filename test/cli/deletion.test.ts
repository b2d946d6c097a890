import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { expect, it } from "vitest";
import { readAnnotationSets } from "./annotations.ts";
import { Project } from "./project.ts";

function createFilesProject() {
  const project = new Project({ storage: { backend: "files", path: "./dataset" } });
  project.write("generator.py", "def generate(settings, index, rng): return {'n': index}");
  return project;
}

function writeUserFiles(project: Project, paths: string[]) {
  for (const path of paths) project.write(`dataset/${path}`, "user data");
  return () => expect(paths.filter((path) => !project.exists(`dataset/${path}`))).toEqual([]);
}

it("keeps the user's files in a Signal Dataset, whatever their paths", async () => {
  const project = new Project({ generator: "narrowband", annotation: { name: "captions" } });
  const expectKept = writeUserFiles(project, [
    "annotations/my_labels.csv",
    "annotations/sets/captions/notes.txt",
    `annotations/catalogs/${"a".repeat(64)}.json`,
    `objects/data/aa/${"a".repeat(64)}.arrayrecord`,
    "_rootlast/checksums/notes.txt",
  ]);
  await project.expectExit(0, "run");
  await project.expectExit(0, "gc", "test", "--delete");
  await project.expectExit(0, "run", "--fresh");
  await project.expectExit(0, "gc", "test", "--delete");
  expectKept();
  expect(Object.keys(readAnnotationSets(project))).toEqual(["captions"]);
});

it.each([
  ["gc", "test", "--delete"],
  ["run", "--fresh"],
])(
  "%s deletes an attempt that has no receipt, and none of the user's files",
  async (...command) => {
    const project = createFilesProject();
    const attempts = "_rootlast/attempts/data";
    const earlierFiles = [
      `${attempts}/00000001/7/scan.png`,
      `${attempts}/00000001/1000000007/part.parquet`,
    ];
    const expectEarlierKept = writeUserFiles(project, earlierFiles);
    await project.expectExit(0, "run");
    const laterFiles = [`${attempts}/00000002/7/scan.png`, "notes.txt"];
    const expectLaterKept = writeUserFiles(project, laterFiles);
    project.write(
      `dataset/${attempts}/00000003/1000000042/part.parquet`,
      "killed before its receipt",
    );

    await project.expectExit(0, ...command);
    expectEarlierKept();
    expectLaterKept();
    expect(project.exists(`dataset/${attempts}/00000003/1000000042`)).toBe(false);
    await project.expectExit(0, "verify", "dataset");
  },
);

it("deletes nothing behind an annotations link out of the output", async () => {
  const project = new Project({ generator: "narrowband", annotation: { name: "captions" } });
  await project.expectExit(0, "run");
  renameSync(project.path("dataset/annotations"), project.path("outside"));
  symlinkSync(project.path("outside"), project.path("dataset/annotations"));
  project.write("outside/my_labels.csv");
  const before = project.listFiles("outside");
  project.configure({ generator: "narrowband" });
  await project.expectExit(0, "run", "--fresh");
  expect(project.listFiles("outside")).toEqual(expect.arrayContaining(before));
  await project.expectExit(0, "verify", "dataset");
});

it("deletes nothing behind a data link out of the output", async () => {
  const project = createFilesProject();
  await project.expectExit(0, "run");
  renameSync(project.path("dataset/data"), project.path("outside"));
  symlinkSync(project.path("outside"), project.path("dataset/data"));
  const before = project.listFiles("outside");
  await project.expectExit(0, "gc", "test", "--delete");
  expect((await project.expectExit(2, "run", "--fresh")).stderr).toContain("symbolic link");
  expect(project.listFiles("outside")).toEqual(before);
});

it("keeps a user's file in data/, and names it on --fresh", async () => {
  const project = createFilesProject();
  await project.expectExit(0, "run");
  const expectKept = writeUserFiles(project, ["data/scan.png"]);
  await project.expectExit(0, "gc", "test", "--delete");
  expect((await project.expectExit(2, "run", "--fresh")).stderr).toContain("data/scan.png");
  expectKept();
  await project.expectExit(0, "verify", "dataset");
});

it("rejects an output that symbolic links nest in or around a dataset", async () => {
  const project = new Project();
  await project.expectExit(0, "run");
  symlinkSync(project.path("dataset/objects"), project.path("alias"));
  mkdirSync(project.path("outer"));
  symlinkSync(project.path("dataset/objects"), project.path("outer/objects"));
  for (const path of ["./alias", "./alias/inner", "./outer"]) {
    project.configure({ storage: { path }, run: { run_id: "other" } });
    expect((await project.expectExit(2, "run")).stderr).toContain(`dataset at ${project.dataset}`);
  }
});
