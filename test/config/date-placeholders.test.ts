import { expect, test } from "vitest";
import { createSource, expectValid, listProblems } from "./fixtures.ts";

const createJob = (...args: string[]) =>
  createSource({ job: { main_class: "a.B", args }, run: { run_id: "day-{date-2:%F}" } });

test("expands offsets and formats, and leaves other braces", async () => {
  const unchanged = ['{"date":"x","n":{"ds":1}}', "{date: 1}", "{dates}", "{{ params.ds }}", "%d"];
  const { spec } = await expectValid(
    createJob("{date}", "{date-2}", "{date:%Y-%m-%d}", "d={date+30:%y/%j %%}", ...unchanged),
  );
  expect(spec.run_id).toBe("day-2026-12-31");
  expect(spec.task.program.args).toEqual([
    "20270102",
    "20261231",
    "2027-01-02",
    "d=27/032 %",
    ...unchanged,
  ]);
});

test("expands them in the output path and the seed", async () => {
  const run = { run_id: "a", num_samples: 1, seed: "{date-1}" };
  const storage = { path: "gs://datasets/{date-1:%Y/%m/%d}" };
  const { spec } = await expectValid(createSource({ run, storage }));
  expect([spec.output?.uri, spec.task.seed]).toEqual(["gs://datasets/2027/01/01", "20270101"]);
});

test.each([
  ["{{ ds }}", "Write {date:%Y-%m-%d} instead."],
  ["--day={{ds_nodash}}", "Write {date} instead."],
  ["{{ yesterday_ds }}", "Write {date-1:%Y-%m-%d} instead."],
  ["{{ macros.ds_add(ds, -7) }}", "Write {date-7:%Y-%m-%d} instead."],
  ["{{ logical_date | ds_nodash }}", "Write {date} instead."],
  ["{{ execution_date.strftime('%Y/%m') }}", "Write {date:%Y/%m} instead."],
  ["{{ data_interval_start }}", "as {date:%Y-%m-%d}"],
  ["{date:%H}", "Use only %Y"],
])("rejects %s", async (arg, fix) => {
  expect(await listProblems(createJob("first", arg))).toMatchObject([
    { path: expect.stringMatching(/^job\.args\W1/), fix: expect.stringContaining(fix) },
  ]);
});
