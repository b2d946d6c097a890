import { mkdirSync, readFileSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { ALL_IDS, Project } from "./project.ts";
import { createTransformProject, readRows, TRANSFORM } from "./transform-project.ts";

test("a grown Signal Dataset reuses its shards, and equals a run from nothing", async () => {
  const project = new Project({
    storage: { path: "./old" },
    run: { run_id: "old", num_samples: 5 },
  });
  await project.expectExit(0, "run", "config.yaml");
  project.configure({ run: { reuse_from: "./old" } });
  const { stdout } = await project.expectExit(0, "plan", "config.yaml");
  expect(stdout).toMatch(/2 shards reused from \S+old, 2 computed/);

  project.remove("started.log");
  await project.expectExit(0, "run", "config.yaml");
  expect(project.listStartedIndices()).toEqual([4, 5, 6]);
  project.remove("old");
  await project.expectExit(0, "verify", "dataset");

  const expected = new Project();
  await expected.expectExit(0, "run", "config.yaml");
  expect(project.readRecords().map(({ id }) => id)).toEqual(ALL_IDS);
  const listDigests = (target: Project) => target.readRecords().map(({ sha256 }) => sha256);
  expect(listDigests(project)).toEqual(listDigests(expected));
});

test("copied shards are converted when a new shard widens the schema", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  writeInput("b", { id: 1 });
  configureProject({ backend: "files", path: "./v1" }, { run_id: "v1" });
  await runConfig();
  writeInput("a", { id: 2, note: "x" });
  configureProject({ backend: "files", path: "./v2" }, { run_id: "v2", reuse_from: "./v1" });
  expect(await runConfig()).toEqual([2]);
  expect(readRows('pq.read_table("v2/data")', project)).toEqual([
    { id: 1, note: null },
    { id: 2, note: "x" },
  ]);
});

test("a Delta table follows its inputs, and keeps earlier versions until they are dropped", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  const readIds = (version: number) =>
    readRows(`DeltaTable("table", version=${version}).to_pyarrow_table()`, project).map(
      ({ id }: { id: number }) => id,
    );
  configureProject({ path: "./table" }, { run_id: "test" });
  for (const id of [1, 2, 3]) writeInput(`b${id}`, { id });
  expect(await runConfig()).toEqual([1, 2, 3]);
  await project.expectExit(0, "gc", "test", "--delete");

  writeInput("a", { id: 4 });
  writeInput("b2", { id: 5 });
  project.remove("in/b3.jsonl");
  expect(await runConfig()).toEqual([4, 5]);
  expect(await runConfig()).toEqual([]);
  expect((await project.expectExit(0, "status", "test")).stdout).toMatch(
    /0: .* 3 shards, 3 computed\n\s+1: .* 3 shards, 2 computed\n\S/,
  );

  await project.expectExit(0, "gc", "test", "--delete");
  expect([readIds(0), readIds(1)]).toEqual([
    [1, 2, 3],
    [1, 4, 5],
  ]);

  writeInput("c", { id: 6, note: "x" });
  expect(await runConfig()).toEqual([6]);
  expect(readIds(2)).toEqual([1, 4, 5, 6]);
  await project.expectExit(0, "gc", "test", "--delete", "--drop-versions");
  expect(project.listFiles("table/data")).toHaveLength(4);
  await project.expectExit(0, "verify", "table");
});

test("the next version repeats no call for a reused shard, and stays marked as not repeatable", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  const source = `import uuid
def transform(settings, batch):
    with open(${JSON.stringify(project.path("calls.log"))}, "a") as log:
        print(batch["id"][0], file=log)
    return {"id": str(uuid.uuid4())}`;
  project.write("clean.py", source);
  configureProject({ path: "./table" }, { run_id: "test" });
  writeInput("a", { id: 1 });
  await runConfig();
  writeInput("b", { id: 2 });
  expect(await runConfig()).toEqual([2]);
  expect(project.read("table/_delta_log/00000000000000000001.json")).toContain(
    '"repeatable":false',
  );
});

test("--fresh computes every shard, also with the inputs of the first version", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  configureProject({ path: "./table" }, { run_id: "test" });
  writeInput("a", { id: 1 });
  await runConfig();
  writeInput("b", { id: 2 });
  await runConfig();
  project.remove("in/b.jsonl");
  expect(await runConfig("--fresh")).toEqual([1]);
  expect(readRows('DeltaTable("table", version=2).to_pyarrow_table()', project)).toEqual([
    { id: 1 },
  ]);
});

test("a changed data file starts a version that reuses nothing", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  const readOffset = '    (pathlib.Path(__file__).parent / "offset.txt").read_text()\n';
  project.write("clean.py", TRANSFORM.replace("    return", `${readOffset}    return`));
  project.write("offset.txt", "1");
  configureProject({ path: "./table" }, { run_id: "test" });
  writeInput("a", { id: 1 });
  await runConfig();
  writeInput("b", { id: 2 });
  // The new state directory has only the table to go by.
  project.remove("home");
  expect(await runConfig()).toEqual([2]);
  project.write("offset.txt", "2");
  expect(await runConfig()).toEqual([1, 2]);
  expect((await project.getStatus()).reuse.reason).toBe("the data file offset.txt changed");
});

test("a table's schema narrows to that of a run from nothing, without computing kept shards", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  const readTable = (path: string) => ({
    columns: JSON.parse(
      project
        .read(project.listFiles(`${path}/_delta_log`).at(-1)!.slice(project.directory.length))
        .split("\n")[2]!,
    ).metaData.schemaString,
    rows: readRows(`DeltaTable("${path}").to_pyarrow_table()`, project),
  });
  configureProject({ path: "./table" }, { run_id: "test" });
  writeInput("a", { note: "x", id: 1, score: 0.5 });
  writeInput("b", { id: 2, score: 2 });
  writeInput("c", { id: 3, score: null });
  await runConfig();

  project.remove("in/a.jsonl");
  expect(await runConfig()).toEqual([]);
  configureProject({ path: "./expected" }, { run_id: "expected" });
  await runConfig();
  expect(readTable("table")).toEqual(readTable("expected"));
  expect(readTable("table").columns).toMatch(/"id","type":"long".*"score","type":"long"/);

  // The earlier type of the column does not conflict with the new one.
  writeInput("b", { id: 2, score: "high" });
  configureProject({ backend: "delta", path: "./copy" }, { run_id: "copy", reuse_from: "./table" });
  expect(await runConfig()).toEqual([2]);
  expect(readTable("copy").rows).toEqual([
    { id: 2, score: "high" },
    { id: 3, score: null },
  ]);
});

test("a moved transform continues, and its table takes the next version", async () => {
  const { project, configureProject, writeInput } = createTransformProject();
  const failOnce = `    assert batch["id"][0].as_py() != int(os.environ["FAILING_ID"])\n`;
  project.write("clean.py", TRANSFORM.replace("    with", `${failOnce}    with`));
  configureProject({ path: "./table" }, { run_id: "test" });
  for (const id of [1, 2]) writeInput(`b${id}`, { id });
  const moveProject = (from: string, to: string) => {
    mkdirSync(project.path(to));
    for (const name of ["clean.py", "config.yaml", "in", "table", "home"])
      renameSync(project.path(`${from}/${name}`), project.path(`${to}/${name}`));
    project.env.ROOTLAST_HOME = project.path(`${to}/home`);
    project.write("calls.log");
  };
  project.env.FAILING_ID = "2";
  await project.expectExit(1, "run", "config.yaml");
  project.env.FAILING_ID = "0";

  moveProject(".", "first");
  await project.expectExit(0, "resume", "test");
  expect(project.read("calls.log")).toBe("2\n");
  moveProject("first", "second");
  project.write("second/in/c.jsonl", '{"id": 3}');
  await project.expectExit(0, "run", "second");
  expect(project.read("calls.log")).toBe("3\n");
  expect((await project.getStatus()).table.versions).toHaveLength(2);
});

test("a command that sends a change during a version exits when that change is committed", async () => {
  const { project, configureProject, writeInput } = createTransformProject();
  const holdBatch = `    while not is_check and os.path.exists(os.environ["TEST_PROJECT"] + "/hold"): time.sleep(0.05)\n`;
  project.write(
    "clean.py",
    TRANSFORM.replace("    return", `${holdBatch}    return`).replace("pathlib", "time"),
  );
  configureProject({ path: "./table" }, { run_id: "test" });
  writeInput("a", { id: 1 });
  project.write("hold");
  const first = project.expectExit(0, "run", "config.yaml");
  await expect.poll(() => project.exists("calls.log")).toBe(true);
  writeInput("b", { id: 2 });
  const second = project.expectExit(0, "run", "config.yaml", "--json");
  await expect.poll(async () => (await project.getStatus()).queued_request).toBeDefined();
  project.remove("hold");
  const [{ stdout, stderr }] = await Promise.all([second, first]);
  expect(stderr).toContain("starts the next version when this one ends");
  expect(JSON.parse(stdout)).toMatchObject({ state: "published", work: { done: 2 } });
  expect(project.read("calls.log")).toBe("1\n2\n");
});

test("--fresh moves a file manager's metadata out of data/, and rejects any other file", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  configureProject({ backend: "files", path: "./dataset" }, { run_id: "test" });
  writeInput("a", { id: 1 });
  await runConfig();
  project.write("dataset/data/.DS_Store", "finder");
  project.write("dataset/data/notes.txt");
  const { output } = await project.expectExit(2, "run", "config.yaml", "--fresh");
  expect(output).toContain("notes.txt exists");
  project.remove("dataset/data/notes.txt");
  expect(await runConfig("--fresh")).toEqual([1]);
  expect(project.listFiles("dataset/data")).toEqual([expect.stringMatching(/\.parquet$/)]);
  const [displaced] = project.listFiles("dataset/_rootlast/displaced");
  expect(readFileSync(displaced!, "utf8")).toBe("finder");
});

test("a table is verified and versioned after another engine replaces commits with a checkpoint", async () => {
  const { project, configureProject, writeInput, runConfig } = createTransformProject();
  configureProject({ path: "./table" }, { run_id: "test" });
  for (const id of [1, 2]) {
    writeInput(`b${id}`, { id });
    await runConfig();
  }
  readRows(
    '(DeltaTable("table").create_checkpoint() or DeltaTable("table").to_pyarrow_table())',
    project,
  );
  project.remove(`table/_delta_log/${"0".repeat(20)}.json`);
  expect((await project.expectExit(0, "verify", "table")).stdout).toContain("2 records");

  writeInput("b3", { id: 3 });
  expect(await runConfig()).toEqual([3]);
  expect(readRows('DeltaTable("table", version=2).to_pyarrow_table()', project)).toHaveLength(3);
  const { stdout } = await project.expectExit(0, "show", "table", "--json");
  expect(JSON.parse(stdout)).toMatchObject({ version: 2, record_count: 3 });

  project.remove("table/_delta_log/_last_checkpoint");
  writeInput("b4", { id: 4 });
  expect((await project.expectExit(2, "run", "config.yaml")).output).toContain(
    "cannot be replayed",
  );
});
