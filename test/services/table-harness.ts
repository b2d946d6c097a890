import { formatWorkId } from "../../shared/schema/values.ts";
import { readDatasetSnapshot } from "../../shared/store/datasets.ts";
import { listWorkIndices, readPlan } from "../cloud/fake-worker.ts";
import { createHarness } from "./harness.ts";
import { crc32c } from "node:zlib";

export const CONFIG_URI = "gs://configs/a.json";
const PROFILE_DIGEST = "0".repeat(12);

/** Each shard's file contains `<work index>:<generator source>`. */
export function createTableHarness(backend: string, options?: Parameters<typeof createHarness>[0]) {
  const harness = createHarness(options);
  const { objects, model } = harness;
  objects.put("gs://configs/rows.py", "a");

  function writeConfig(num_samples: number, run: object = {}, path = "a") {
    const config = {
      generator: "./rows.py:generate",
      storage: { backend, path: `gs://datasets/${path}` },
      run: { run_id: path, num_samples, shard_size: 1, ...run },
    };
    return objects.put(CONFIG_URI, JSON.stringify(config));
  }

  function submitTableConfig(...args: Parameters<typeof writeConfig>) {
    writeConfig(...args);
    return harness.sendRequest({ action: "run", config_uri: CONFIG_URI });
  }

  /** Computes `indices` (default: all) in the last batch, ends it, and returns its planned work. */
  async function finishBatch(indices?: number[], context = harness.context) {
    const plan = await readPlan(harness.getLastBatch(), objects.port);
    const { version, run_key, batch, code, output, scratch_uri, receipts_uri } = plan;
    const entry = { version: 1, columns: [], delta_schema: "{}", schema_version: 1 };
    objects.put(`${scratch_uri}/profiles/${PROFILE_DIGEST}.json`, "{}");
    await objects.port.write(
      `${scratch_uri}/schemas/1.json`,
      Buffer.from(JSON.stringify(entry)),
      null,
    );
    model.start(harness.getLastBatch());
    for (const index of indices ?? listWorkIndices(plan)) {
      const [work_id, attempt] = [formatWorkId(index), batch * 1e9];
      const path = `data/${work_id}/${attempt}/part.parquet`;
      const bytes = Buffer.from(`${index}:${objects.text(code.files[0]!.uri)}`);
      objects.put(`${output.uri}/${path}`, bytes);
      const receipt = {
        version,
        run_key,
        work_id,
        attempt,
        code: { hash: code.hash, image: code.image },
        status: "success",
        record_count: 1,
        objects: [{ path, size: bytes.length, crc32c: crc32c(bytes) }],
        table: { schema_version: 1, stats: {}, profile: PROFILE_DIGEST },
      };
      objects.put(`${receipts_uri}/${work_id}/${attempt}.json`, JSON.stringify(receipt));
    }
    model.end(harness.getLastBatch());
    await harness.runSweep(undefined, context);
    return listWorkIndices(plan);
  }

  async function readRows(path = "a") {
    const { parts } = await readDatasetSnapshot(`gs://datasets/${path}`, harness.context);
    return parts[0]!.objects
      .map((file) => objects.text(`gs://datasets/${path}/${file.path}`)!)
      .toSorted();
  }

  async function cancelRun() {
    await harness.sendRequest({ action: "cancel", run_id: "a" });
    model.end(harness.getLastBatch());
    await harness.runSweep();
  }

  return { ...harness, writeConfig, submitTableConfig, finishBatch, readRows, cancelRun };
}
