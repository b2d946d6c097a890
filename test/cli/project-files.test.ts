import { execFileSync } from "node:child_process";
import { cpSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { prepareWorkerPython } from "../../shared/adapters/python/environment.ts";
import { findLocalModules } from "../../shared/adapters/python/local-modules.ts";
import { Project } from "./project.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const { executable: python } = await prepareWorkerPython({ extras: ["parquet"], requirements: "" });

const DATAPROC = {
  name: "dataproc_serverless",
  dataproc: {
    project: "example",
    region: "us-central1",
    service_account: "worker@example.iam.gserviceaccount.com",
    staging_uri: "gs://staging/runs",
    image_uri: `us-central1-docker.pkg.dev/example/rootlast/worker@sha256:${"a".repeat(64)}`,
  },
};

/** `body` follows the checks for the files `fail-<index>` and `hold-<index>`. */
function createProject(header: string, body: string, run = {}, sections = {}) {
  const project = new Project({
    storage: { backend: "files", path: "./dataset" },
    generator: "./gen.py:generate",
    run: { num_samples: 8, ...run },
    retry: { shard_tries: 1 },
    ...sections,
  });
  project.write(
    "gen.py",
    `import os, sys, time
from pathlib import Path
${header}
def generate(settings, index, rng):
    assert not Path(os.environ["TEST_PROJECT"], f"fail-{index}").exists()
    while Path(os.environ["TEST_PROJECT"], f"hold-{index}").exists():
        time.sleep(0.01)
    ${body}
`,
  );
  return project;
}

function readColumn(dataset: string, name: string): unknown[] {
  const source = `import json, sys, pyarrow.parquet as pq
root = json.load(open(sys.argv[1] + "/root.json"))
paths = [sys.argv[1] + "/" + file["path"] for file in root["files"]]
print(json.dumps([value for path in paths for value in pq.read_table(path)[sys.argv[2]].to_pylist()]))`;
  const args = ["-c", source, dataset, name];
  return JSON.parse(execFileSync(python, args, { encoding: "utf8" }));
}

test("stages packages, imports inside functions and modules on PYTHONPATH, and nothing else", async () => {
  const project = createProject(
    "from shop import names",
    'import late, far; return {"text": names.TEXT + late.TEXT + far.TEXT}',
  );
  const library = createTemporaryDirectory();
  project.env.PYTHONPATH = library;
  writeFileSync(join(library, "far.py"), 'TEXT = "c"');
  project.write("shop/__init__.py");
  project.write("shop/names.py", "from .letters import TEXT");
  project.write("shop/letters.py", 'TEXT = "a"');
  project.write("real/late.py", 'TEXT = "b"');
  symlinkSync("real/late.py", project.path("late.py"));
  await project.expectExit(0, "run");
  expect(readColumn(project.dataset, "text")).toEqual(Array(8).fill("abc"));
  expect(project.exists("shop/__pycache__")).toBe(false);
  expect(project.readProvenance()).not.toHaveProperty("data_files");
  expect(project.readProvenance()).not.toHaveProperty("repeatable");
  expect((await findLocalModules(project.path("gen.py"))).modules).toContain("shop/letters.py");

  project.write("README.md", "edited");
  project.write("unrelated.py", "raise SystemExit");
  await project.expectExit(0, "run");
  writeFileSync(join(library, "far.py"), 'TEXT = "d"');
  project.write("real/late.py", 'TEXT = "e"');
  expect((await project.expectExit(2, "run")).stderr).toMatch(/far\.py, late\.py/);
});

test("a data file that is read during generation is pinned, on resume and after gc", async () => {
  const project = createProject(
    "",
    'return {"text": (Path(__file__).parent / "words.txt").read_text()}',
  );
  project.write("words.txt", "old");
  project.write("fail-7");
  await project.expectExit(1, "run");
  project.remove("fail-7");
  project.write("words.txt", "new");
  expect((await project.expectExit(2, "resume", "test")).stderr).toMatch(/words\.txt.*--new-code/s);

  await project.expectExit(0, "resume", "test", "--new-code");
  expect(readColumn(project.dataset, "text").join("")).toBe("old".repeat(6) + "new".repeat(2));
  expect(project.readProvenance().codes).toHaveLength(2);
  await project.expectExit(0, "gc", "test", "--delete");
  await project.expectExit(0, "run");
  project.write("words.txt", "newer");
  expect((await project.expectExit(2, "run")).stderr).toContain("words.txt");
});

test.each([
  { include: ["./words.txt"], exitCode: 0 },
  { include: [], exitCode: 1 },
])(
  "an edit during a run never mixes rows, with include: $include",
  async ({ include, exitCode }) => {
    const body = 'return {"text": open("words.txt").read() + __import__("helper").TEXT}';
    const executor = { name: "local", parallelism: 1 };
    const project = createProject("", body, { include }, { executor });
    project.write("words.txt", "old");
    project.write("helper.py", 'TEXT = "!"');
    project.write("hold-4");
    const command = project.start(["run"]);
    await expect.poll(() => project.listReceipts().length).toBe(2);
    project.write("words.txt", "new");
    project.write("helper.py", 'TEXT = "?"');
    project.remove("hold-4");
    const { code, output } = await command.exited;
    expect(code, output).toBe(exitCode);
    if (code === 0) expect(readColumn(project.dataset, "text")).toEqual(Array(8).fill("old!"));
    else expect(output).toContain("words.txt has changed");
  },
);

const READER_PLUGINS = `import helper
def generate(settings, index, rng, split): helper.read_words()
def project(settings, record): helper.read_words()
def annotate(settings, metadata): helper.read_words()
class Transform:
    def __init__(self, settings): helper.read_words()
    def __call__(self, batch): ...
`;
const GENERATED = { storage: { path: "gs://output/test" }, run: { run_id: "a", num_samples: 1 } };

test.each([
  { ...GENERATED, run: { run_id: "a", splits: { train: 1 } }, generator: "./gen.py:generate" },
  { ...GENERATED, projections: ["./gen.py:project"] },
  { annotation: { dataset: "gs://input/a", name: "a", template: "./gen.py:annotate" } },
  {
    ...GENERATED,
    run: { run_id: "a" },
    transform: { input: "gs://input/a.parquet", function: "./gen.py:Transform" },
  },
])("a Dataproc config must include the file that any plugin reads: %#", async (sections) => {
  const project = new Project();
  project.write("gen.py", READER_PLUGINS);
  project.write("helper.py", 'def read_words(): open("words.txt").read()');
  project.write("words.txt");
  project.write("config.yaml", JSON.stringify({ executor: DATAPROC, ...sections }));
  expect((await project.expectExit(2, "validate")).stderr).toContain("include: [./words.txt]");
});

test("a projection's and an annotator's modules and data files are pinned", async () => {
  const project = new Project({
    projections: ["./plugins.py:project"],
    annotation: { name: "words", template: "./plugins.py:annotate" },
  });
  project.write(
    "plugins.py",
    `from lib.files import read_text
def project(settings, record): return {read_text("field.txt"): next(iter(record.fields.values()))}
def annotate(settings, metadata): return {"word": read_text("word.txt")}`,
  );
  project.write(
    "lib/files.py",
    "from pathlib import Path\ndef read_text(name): return (Path(__file__).parent / name).read_text()",
  );
  for (const name of ["lib/field.txt", "lib/word.txt"]) project.write(name, "old");
  await project.expectExit(0, "run");
  for (const name of ["lib/word.txt", "lib/field.txt"]) {
    project.write(name, "new");
    expect((await project.expectExit(2, "run")).output).toContain(name);
  }
});

test("a Dataproc config must include the files that it reads, and never uploads a secret", async () => {
  const sections = { executor: DATAPROC, storage: { backend: "files", path: "gs://output/test" } };
  const body = 'return {"text": open("words.txt").read()}';
  const project = createProject("import helper", body, {}, sections);
  for (const name of ["helper.py", "words.txt", ".env", "keys/tls.key", ".rootlast/state"])
    project.write(name);
  project.write("keys/account.json", `{"private_key": "-----BEGIN ${"PRIVATE"} KEY-----\\nMII"}`);
  project.write("old/_rootlast/claim.json");
  symlinkSync(".env", project.path("settings.txt"));
  expect((await project.expectExit(2, "validate")).stderr).toContain("include: [./words.txt]");

  const configureProject = (include: string[]) =>
    project.configure({ ...sections, generator: "./gen.py:generate", run: { include } });
  project.remove("generator.py");
  configureProject([".", ".*", "{.,}*/*"]);
  const { stdout } = await project.expectExit(0, "validate");
  expect(stdout.match(/\S+(?= looks like a credentials file)/g)?.toSorted()).toEqual([
    ".env",
    "keys/account.json",
    "keys/tls.key",
    "settings.txt",
  ]);
  const { run } = JSON.parse((await project.expectExit(0, "plan", "--local", "--json")).stdout);
  expect(run.files.map(({ uri }: { uri: string }) => uri)).toEqual(
    ["gen.py", "helper.py", "words.txt"].map((name) => project.path(name)),
  );
  configureProject(["words.txt", ".env", "absent/*.txt"]);
  expect((await project.expectExit(2, "validate")).stderr).toMatch(/credentials.*matches no file/s);
});

test.each([
  [
    "noise = __import__('numpy').random.default_rng(7)",
    "noise.random() < 1e-9",
    "`noise` in gen.py",
  ],
  ["counter = __import__('itertools').count()", "next(counter)", "The value of `value`"],
])("seeded state stops the run before any shard: %s", async (header, value, cause) => {
  const project = createProject(header, `return {"id": os.urandom(8).hex(), "value": ${value}}`);
  expect((await project.expectExit(1, "run")).output).toContain(cause);
  expect(project.listReceipts()).toEqual([]);
});

test("unseeded code and a generator that is seeded in every sample are published", async () => {
  const project = createProject(
    "import random, uuid\nown = random.Random(7)\nfree = random.Random()",
    'own.seed(index); return {"id": str(uuid.uuid4()), "value": own.random() + free.random()}',
  );
  await project.expectExit(0, "run");
  expect(project.readProvenance().repeatable).toBe(false);
});

test("a module that a sample imports draws the same values whichever sample that is", async () => {
  const body =
    'before = random.random(); import late; return {"value": f"{late.VALUE} {before} {random.random()}"}';
  const columns = [];
  for (const firstIndex of [0, 5]) {
    const project = createProject(
      "import random",
      `if index < ${firstIndex}: return {"value": ""}\n    ${body}`,
    );
    project.write("late.py", "import random\nVALUE = random.random()");
    await project.expectExit(0, "run");
    columns.push(readColumn(project.dataset, "value").slice(5));
  }
  expect(new Set(columns[0]).size).toBe(3);
  expect(columns[1]).toEqual(columns[0]);
});

test("the example project gives the same distinct rows for any parallelism", async () => {
  const project = new Project();
  cpSync("examples/project", project.path("project"), { recursive: true });
  project.write(
    "project/reviews.py",
    `${project.read("project/reviews.py")}
from faker import Faker
Faker.seed(7)
`,
  );
  const config = project.read("project/config.yaml");
  const columns = [];
  for (const parallelism of [1, 2]) {
    const text = config.replace("name: local", `name: local\n  parallelism: ${parallelism}`);
    project.write("project/config.yaml", text);
    await project.expectExit(0, "run", "project", "--fresh");
    columns.push(readColumn(project.path("datasets/reviews"), "text"));
  }
  expect(new Set(columns[0]).size).toBe(200);
  expect(columns[1]).toEqual(columns[0]);
});
