import { expect, it, onTestFinished, vi } from "vitest";
import { createClient, RefusedError, TimeoutError } from "../../shared/client/index.ts";
import { Project } from "./project.ts";

function createTestClient(project: Project) {
  vi.stubEnv("TEST_PROJECT", project.directory).stubEnv("ROOTLAST_DEPLOYMENT", undefined);
  const client = createClient({ home: project.path("home") });
  onTestFinished(() => client.close());
  return client;
}

it("creates no state directory on reads, and rejects an invalid config with its problems", async () => {
  const project = new Project({ run: { num_samples: -1 } });
  const client = createTestClient(project);
  expect(await client.list()).toEqual({ runs: [], next: null });
  await expect(client.status("test")).rejects.toThrow(RefusedError);
  expect(project.exists("home")).toBe(false);

  const problems = [{ path: "run.num_samples", file: project.path("config.yaml") }];
  await expect(client.submit(project.directory)).rejects.toMatchObject({ problems });
  expect(await client.rejections()).toMatchObject([{ run_id: "test", problems }]);
});

it("ends a wait by timeout, signal or close, without cancelling the run", async () => {
  const project = new Project();
  project.write("hold-6");
  const client = createTestClient(project);
  expect(await client.submit(project.directory)).toMatchObject({
    run_id: "test",
    state: "running",
  });
  await expect(client.wait("test", { timeoutMs: 50 })).rejects.toThrow(TimeoutError);

  const abortController = new AbortController();
  const waitPromise = client.wait("test", {
    signal: abortController.signal,
    onStatus: ({ work }) =>
      work.done === 3 &&
      project.listStartedIndices().includes(6) &&
      abortController.abort("aborted"),
  });
  await expect(waitPromise).rejects.toBe("aborted");

  await Promise.all([expect(client.wait("test")).rejects.toThrow("closed"), client.close()]);
  expect(project.listRunningWorkers()).toEqual([]);

  const secondClient = createTestClient(project);
  expect(await secondClient.watch("test")).toMatchObject({
    progress: { interrupted: true, missing: "3" },
  });
  project.remove("hold-6");
  expect(await secondClient.wait("test")).toMatchObject({ state: "published", owes: false });
  expect(project.listStartedIndices()).toEqual([0, 1, 2, 3, 4, 5, 6, 6]);
});

it("lists by state and label, with pagination, and cancels and resumes runs independently", async () => {
  const project = new Project({ run: { num_samples: 1 } });
  project.write("hold-all");
  const client = createTestClient(project);
  for (const [run_id, team] of Object.entries({ a: "red", b: "blue", c: "red" })) {
    const executor = { dataproc: { labels: { team } } };
    const overrides = { run: { run_id }, storage: { path: `./${run_id}` }, executor };
    await client.submit(project.directory, { overrides });
    await client.cancel(run_id);
    expect((await client.wait(run_id)).state).toBe("cancelled");
  }
  project.remove("hold-all");
  await client.resume("b");
  expect((await client.wait("b")).root).toBe(project.path("b/root.json"));

  const listRunIds = async (options: object) =>
    (await client.list(options)).runs.map((run) => run.run_id);
  expect(await listRunIds({ state: "published" })).toEqual(["b"]);
  expect(await listRunIds({ labels: { team: "red" } })).toEqual(["c", "a"]);
  const firstPage = await client.list({ limit: 2 });
  expect(firstPage.runs).toMatchObject([{ run_id: "c" }, { run_id: "b" }]);
  expect(await client.list({ limit: 2, after: firstPage.next! })).toMatchObject({
    runs: [{ run_id: "a" }],
    next: null,
  });
});
