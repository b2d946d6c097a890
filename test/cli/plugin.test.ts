import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { prepareWorkerPython } from "../../shared/adapters/python/environment.ts";
import { readAnnotationSets } from "./annotations.ts";
import { Project } from "./project.ts";

it("runs the example package's generator, projection and annotator from its wheel", async () => {
  const project = new Project();
  for (const name of ["config.yaml", "pyproject.toml", "rootlast_chirps.py"]) {
    cpSync(join(import.meta.dirname, "../../examples/plugin", name), project.path(name));
  }
  await project.expectExit(0, "validate", ".");
  expect((await project.expectExit(2, "run", ".")).output).toContain("rootlast_chirps-1.0.0");

  const { executable } = await prepareWorkerPython({ extras: ["dev"], requirements: "" });
  execFileSync(executable, ["-m", "flit_core.wheel"], { cwd: project.directory });
  project.remove("rootlast_chirps.py", "pyproject.toml");

  project.write("typo.yaml", project.read("config.yaml").replace("every:", "evry:"));
  expect((await project.expectExit(2, "run", "typo.yaml")).output).toMatch(/evry[^]*every/);

  await project.expectExit(0, "run", ".");
  const rows = readAnnotationSets(project).sweeps!;
  expect(rows).toHaveLength(40);
  for (const { shapes, values, labels } of rows) {
    expect(shapes).toEqual({ iq: [1024], envelope: [128] });
    expect(values).toEqual({
      caption: expect.stringContaining(labels.sweep_hz! > 0 ? "rises" : "falls"),
    });
  }
});
