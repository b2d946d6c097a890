import { join, relative } from "node:path";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { runAnnotationScript, readAnnotationSets } from "./annotations.ts";
import { Project } from "./project.ts";

const KILLER = join(import.meta.dirname, "kill-after-write.ts");
const FILES_BACKEND = { storage: { backend: "files", path: "./dataset" } };
const ROW_GENERATOR = "def generate(settings, index, rng): return {'n': index}";

const listEditions = (project: Project) => [
  ...new Set(project.readRecords().map(({ edition }) => edition)),
];
const listDataset = (project: Project) =>
  project.listFiles("dataset").map((path) => relative(project.dataset, path));

async function runUntilKilled(project: Project, operation: string, ...args: string[]) {
  const variables = `export KILL_AFTER='${operation}' NODE_OPTIONS='--import=${KILLER}'`;
  const { code, output } = await project.start(["run", ...args], variables).exited;
  expect(code, `expected SIGKILL after ${operation}: ${output}`).toBeNull();
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);
}

/** Asserts that the dataset verifies, and that no shard or swap record of an earlier one remains. */
async function expectNoObsoleteFiles(project: Project) {
  const { objects } = JSON.parse(
    (await project.expectExit(0, "verify", "dataset", "--json")).stdout,
  );
  const paths = listDataset(project);
  expect(paths.filter((path) => /\.(arrayrecord|parquet)$/.test(path))).toHaveLength(objects);
  expect(paths.filter((path) => /obsolete\/\w+\.json$/.test(path))).toEqual([]);
}

function configureSet(project: Project, caption: string, settings: object = {}) {
  project.write("caption.py", `def annotate(settings, record): return {'caption': ${caption}}`);
  const annotation = {
    dataset: "./dataset",
    name: "a",
    template: "./caption.py:annotate",
    settings,
  };
  const config = { executor: { name: "local" }, retry: { shard_tries: 1 }, annotation };
  project.write("set.yaml", stringify({ ...config, run: { run_id: "a" } }));
}

describe("--fresh on a dataset", () => {
  it.each([
    ["resume", ["resume", "test"]],
    ["another --fresh", ["run", "--fresh"]],
  ])("keeps the dataset when the generator fails, and is completed by %s", async (_, command) => {
    const project = new Project({ retry: { shard_tries: 1 } });
    await project.expectExit(0, "run");
    const records = project.readRecords();
    project.editGenerator();
    project.write("raise-3");
    await project.expectExit(1, "run", "--fresh");
    expect(project.readRecords()).toEqual(records);
    await project.expectExit(0, "verify", "dataset");
    await project.expectExit(2, "gc", "test", "--delete");

    project.remove("raise-3");
    await project.expectExit(0, ...command);
    expect(listEditions(project)).toEqual([2]);
    await expectNoObsoleteFiles(project);
    expect(project.listFiles("dataset/snapshots")).toHaveLength(1);
  });

  it.each([
    ["delete .*/staging/", 1, ["run", "--fresh"]],
    ["write .*/claim.json", 1, ["run"]],
    ["write .*/snapshot.json", 1, ["run", "--fresh"]],
    ["write .*/obsolete/", 1, ["resume", "test"]],
    ["write .*/dataset/root.json", 2, ["run"]],
    ["delete .*/dataset/objects/", 2, ["run", "--fresh"]],
    ["delete .*/obsolete/", 2, ["wait", "test"]],
  ])("is readable after kill -9 at %s", async (operation, edition, command) => {
    const project = new Project({ run: { num_samples: 3 } });
    await project.expectExit(0, "run");
    project.editGenerator();
    await runUntilKilled(project, operation, "--fresh");
    expect(listEditions(project)).toEqual([edition]);
    await project.expectExit(0, ...command);
    expect(listEditions(project)).toEqual([2]);
    await expectNoObsoleteFiles(project);
  });

  it("finishes the swap when the state directory is lost after the root is written", async () => {
    const project = new Project();
    await project.expectExit(0, "run");
    project.configure({ run: { seed: 1 } });
    await runUntilKilled(project, "write .*/dataset/root.json", "--fresh");
    project.remove("home");
    await project.expectExit(0, "run");
    await expectNoObsoleteFiles(project);
  });

  it("replaces a files dataset after gc, and changes the backend", async () => {
    const project = new Project(FILES_BACKEND);
    const signalGenerator = project.read("generator.py");
    project.write("generator.py", ROW_GENERATOR);
    await project.expectExit(0, "run");
    await project.expectExit(0, "gc", "test", "--delete");
    const root = project.read("dataset/root.json");
    project.configure({ ...FILES_BACKEND, run: { num_samples: 2 } });
    await runUntilKilled(project, "write .*/obsolete/", "--fresh");
    expect(project.read("dataset/root.json")).toBe(root);
    await project.expectExit(0, "verify", "dataset");
    await project.expectExit(0, "run");
    await expectNoObsoleteFiles(project);

    project.write("generator.py", signalGenerator);
    project.configure({});
    await project.expectExit(0, "run", "--fresh");
    expect(project.exists("dataset/data")).toBe(false);
    await expectNoObsoleteFiles(project);
  });

  it("keeps the annotation sets until the swap, then generates the follow-up again", async () => {
    const annotation = { name: "captions", template: "./caption.py:annotate" };
    const project = new Project({ annotation, retry: { shard_tries: 1 } });
    configureSet(project, "'text'");
    await project.expectExit(0, "run");
    project.editGenerator();
    project.write("raise-3");
    await project.expectExit(1, "run", "--fresh");
    await project.expectExit(0, "run", "set.yaml");
    expect(Object.keys(readAnnotationSets(project))).toEqual(["a", "captions"]);

    project.remove("raise-3");
    await runUntilKilled(project, "delete .*/annotations/catalog.json", "--fresh");
    await project.expectExit(0, "verify", "dataset");
    await project.expectExit(0, "run");
    expect(Object.keys(readAnnotationSets(project))).toEqual(["captions"]);
    expect(project.exists("dataset/annotations/sets/a")).toBe(false);
    await expectNoObsoleteFiles(project);
  });
});

describe("--fresh on an annotation set", () => {
  const NEW_CAPTION = "long caption ".repeat(9000);
  const readCaption = (project: Project) => readAnnotationSets(project).a![0]!.values.caption;

  it.each([
    ["the same settings", {}, "write .*/annotations/catalog.json", "old"],
    ["the same settings", {}, "write .*/a-[0-9a-f]+/root.json", "old"],
    ["changed settings", { key: 1 }, "write .*/a-[0-9a-f]+/root.json", "old"],
    ["changed settings", { key: 1 }, "write .*/annotations/catalog.json", NEW_CAPTION],
  ])("with %s (%j) is readable after kill -9 at %s", async (_, settings, operation, expected) => {
    const project = new Project();
    runAnnotationScript(project, "publish_dataset", "3");
    configureSet(project, "'old'");
    await project.expectExit(0, "run", "set.yaml");
    configureSet(project, "1 / 0", settings);
    await project.expectExit(1, "run", "set.yaml", "--fresh");
    expect(readCaption(project)).toBe("old");

    configureSet(project, "'long caption ' * 9000", settings);
    await runUntilKilled(project, operation, "set.yaml", "--fresh");
    expect(readCaption(project)).toBe(expected);
    await project.expectExit(0, "run", "set.yaml");
    expect(readCaption(project)).toBe(NEW_CAPTION);
    expect(listDataset(project).filter((path) => path.endsWith("/root.json"))).toHaveLength(1);
    await expectNoObsoleteFiles(project);
  });
});

describe("--fresh from a second state directory", () => {
  const useStateDirectory = (project: Project, name: string) => {
    project.env.ROOTLAST_HOME = project.path(name);
  };

  it("is rejected while the first one's run is live, and after it has published", async () => {
    const project = new Project();
    const first = await project.runUntilBlocked(3, 3);
    const hash = project.hashDataset();
    useStateDirectory(project, "second");
    const live = await project.expectExit(2, "run", "--fresh");
    expect(live.stderr).toContain(`ROOTLAST_HOME=${project.path("home")} rootlast cancel test`);
    expect(project.hashDataset()).toBe(hash);

    project.remove("hold-3");
    expect((await first.exited).code).toBe(0);
    const published = await project.expectExit(2, "run", "--fresh");
    expect(published.stderr).toContain(`ROOTLAST_HOME=${project.path("home")}`);
    await project.expectExit(0, "verify", "dataset");

    project.remove("home");
    expect((await project.expectExit(0, "run", "--fresh")).stderr).toContain(project.path("home"));
    await expectNoObsoleteFiles(project);
  });

  it("takes over an interrupted run, which can then not claim the output again", async () => {
    const project = new Project({ retry: { shard_tries: 1 } });
    (await project.runUntilBlocked(3, 3)).kill();
    await expect.poll(() => project.listRunningWorkers()).toEqual([]);
    project.remove("hold-3");
    project.write("raise-3");
    useStateDirectory(project, "second");
    await project.expectExit(1, "run", "--fresh");
    project.remove("raise-3");

    useStateDirectory(project, "home");
    expect((await project.expectExit(2, "run")).stderr).toContain(project.path("second"));
    await project.expectExit(2, "wait", "test");
    expect(project.exists("dataset/root.json")).toBe(false);
    await project.expectExit(0, "run", "--fresh");
    await project.expectExit(0, "verify", "dataset");
  });
});

describe("an output whose claim and root disagree", () => {
  const CLAIM = "dataset/_rootlast/claim.json";

  it("is not produced by deleting the output during a run", async () => {
    const project = new Project();
    const command = await project.runUntilBlocked(3, 3);
    const claim = project.read(CLAIM);
    project.remove("dataset", "hold-3");
    expect((await command.exited).code).toBe(0);
    expect(project.read(CLAIM)).toBe(claim);
  });

  it.each(["missing", "another run key", "another run ID"])(
    "is replaced by --fresh if the claim is %s",
    async (state) => {
      const project = new Project();
      await project.expectExit(0, "run");
      const claim = {
        ...JSON.parse(project.read(CLAIM)),
        run_id: state === "another run ID" ? "other" : "test",
        run_key: "test-0123456789abcdef",
        staging_uri: project.path("second/staging"),
      };
      if (state === "missing") project.remove(CLAIM);
      else project.write(CLAIM, JSON.stringify(claim));
      project.configure({ run: { seed: 5 } });
      await project.expectExit(0, "run", "--fresh");
      expect(JSON.parse(project.read(CLAIM)).run_key).toBe(project.readProvenance().run_key);
      await expectNoObsoleteFiles(project);
    },
  );
});
