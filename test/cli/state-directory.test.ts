import { expect, it } from "vitest";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import { Project } from "./project.ts";

function createProject() {
  const project = new Project();
  project.env.ROOTLAST_HOME = undefined;
  project.write("a/b/.keep");
  const runInSubdirectory = (...args: string[]) => project.start(args, "cd a/b").exited;
  return { project, runInSubdirectory };
}

it("finds .rootlast from a subdirectory, and prefers the nearest one", async () => {
  const { project, runInSubdirectory } = createProject();
  await project.expectExit(0, "run", "config.yaml");
  const { stdout } = await runInSubdirectory("status", "test", "--json");
  expect(JSON.parse(stdout)).toMatchObject({ run_id: "test", state: "published" });
  expect(project.exists("a/b/.rootlast")).toBe(false);

  project.write("a/.rootlast/.keep");
  const { code, stderr } = await runInSubdirectory("status", "test");
  expect(code).toBe(2);
  expect(stderr).toContain("no run");
});

it("applies .rootlast/deployment.json from a subdirectory", async () => {
  const { project, runInSubdirectory } = createProject();
  project.configure({
    executor: { name: "dataproc_serverless", dataproc: { max_executors: 101 } },
    storage: { path: "gs://datasets/set" },
  });
  const validateConfig = () => runInSubdirectory("validate", "../../config.yaml");
  expect((await validateConfig()).code).toBe(0);

  project.write(".rootlast/deployment.json", JSON.stringify(DEPLOYMENT));
  const { code, output } = await validateConfig();
  expect(code).toBe(2);
  expect(output).toMatch(/max_executors: .*cap of 100/);
});
