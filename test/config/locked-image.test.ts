import { expect, test } from "vitest";
import { readRequirementsFile } from "../../shared/config/code/requirement-inputs.ts";
import { getLockedImageUri } from "../../shared/schema/requirements-lock.ts";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import { createDeployment, createSource, expectValid } from "./fixtures.ts";

test("a config in the bucket finds the image that was built for its requirements", async () => {
  const { context } = createDeployment();
  const writeObject = (uri: string, text: string) =>
    context.objects.write(uri, Buffer.from(text), null);
  const bytes = Buffer.from("-i https://user:password@index.example/simple\nfaker # names\n");
  const inputs = await readRequirementsFile({ uri: "/a/r.txt", bytes }, "/a", async () => bytes);
  const image = `${DEPLOYMENT.image_repository}/worker@sha256:${"b".repeat(64)}`;
  const base = await context.objects.read(getQualifiedImageUri(DEPLOYMENT.images_uri));
  const record = JSON.parse(Buffer.from(base.bytes).toString());
  await writeObject(
    getQualifiedImageUri(DEPLOYMENT.images_uri, image),
    JSON.stringify({ ...record, image }),
  );
  const lock = {
    version: 1,
    inputs_sha256: inputs.sha256,
    python: "3.11",
    platform: "linux-x64",
    options: [],
    requirements: ["faker"],
    packages: [{ name: "faker", version: "30.0", hashes: [] }],
  };
  await writeObject(
    getLockedImageUri(DEPLOYMENT.images_uri, inputs.sha256),
    JSON.stringify({ version: 1, image, base: record.image, lock }),
  );

  await writeObject(
    "gs://configs/team/r.txt",
    "\uFEFF-i https://index.example/simple\r\nfaker\r\n",
  );
  const run = { run_id: "a", num_samples: 1 };
  const config = { run, storage: { path: "gs://datasets/a" }, requirements: "r.txt" };
  const { code } = await expectValid(createSource(config), context);
  expect(code).toMatchObject({ image, lock: { packages: { faker: "30.0" } } });
});
