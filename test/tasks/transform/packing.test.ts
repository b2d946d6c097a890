import * as fc from "fast-check";
import { expect, it } from "vitest";
import {
  encodeManifest,
  getShardIdentity,
  type InputFile,
  type InputShard,
  readManifest,
} from "../../../shared/tasks/transform/manifest.ts";
import { computeShardBytes, packFiles } from "../../../shared/tasks/transform/packing.ts";
import { listIndices } from "../../../shared/util/collections.ts";

function createFile(path: string, size: number, fields: Partial<InputFile> = {}): InputFile {
  return {
    path,
    format: "parquet",
    size,
    crc32c: 1,
    uri: `/a/${path}`,
    generation: "1",
    ...fields,
  };
}

const fileLists = fc
  .uniqueArray(fc.tuple(fc.nat(40), fc.nat(200_000), fc.constantFrom("csv", "parquet")), {
    selector: ([name]) => name,
    size: "medium",
  })
  .map((entries) => entries.map(([name, size, format]) => createFile(`${name}`, size, { format })));
const shardSizes = fc.integer({ min: 10_000, max: 500_000 });

function expectExactCover(shards: InputShard[], files: InputFile[]) {
  const segmentsByPath = Map.groupBy(shards.flat(), ({ path }) => path);
  expect(segmentsByPath.size).toBe(files.length);
  for (const file of files) {
    const segments = segmentsByPath.get(file.path)!;
    const part_count = file.format === "csv" ? 1 : segments.length;
    expect(segments).toEqual(
      listIndices(part_count).map((part) => ({ ...file, part, part_count })),
    );
  }
}

it("covers every file once, in order", async () => {
  const property = fc.asyncProperty(fileLists, shardSizes, async (files, shardBytes) => {
    const shards = packFiles(files, shardBytes);
    expectExactCover(shards, files);
    expect([...new Set(shards.flat().map(({ path }) => path))]).toEqual(files.map((f) => f.path));
  });
  await fc.assert(property, { seed: 1 });
});

it("keeps the earlier shards whose files are unchanged, wherever they are stored", async () => {
  const property = fc.asyncProperty(
    fileLists,
    fileLists,
    shardSizes,
    shardSizes,
    async (earlierFiles, changedFiles, earlierBytes, shardBytes) => {
      const earlierShards = packFiles(earlierFiles, earlierBytes);
      const changedPaths = new Set(changedFiles.map(({ path }) => path));
      const unchanged = earlierFiles.slice(1).filter(({ path }) => !changedPaths.has(path));
      const files = [
        ...changedFiles.map((file) => ({ ...file, crc32c: 2 })),
        ...unchanged.map((file) => ({ ...file, uri: `gs://b/${file.path}`, generation: "9" })),
      ];
      const shards = packFiles(files, shardBytes, earlierShards);
      expectExactCover(shards, files);
      const identities = new Set(shards.map(getShardIdentity));
      for (const shard of earlierShards) {
        const isUnchanged = shard.every(({ path }) => unchanged.some((file) => file.path === path));
        expect(identities.has(getShardIdentity(shard))).toBe(isUnchanged);
      }
    },
  );
  await fc.assert(property, { seed: 1 });
});

it("splits one large Parquet file, and packs many small files into a paged manifest", async () => {
  const large = [createFile("large", 100 << 20)];
  expect(packFiles(large, computeShardBytes(large)).length).toBeGreaterThan(32);

  const small = listIndices(10_000).map((index) => createFile(`${index}`, 100));
  const shards = packFiles(small, computeShardBytes(small));
  expect(shards.length).toBeLessThan(100);
  const { index, pages } = encodeManifest(shards);
  expect(pages.length).toBeGreaterThan(5);
  const documents = new Map([index, ...pages].map(({ sha256, bytes }) => [sha256, bytes]));
  const readInputDocument = async (sha256: string) => documents.get(sha256);
  expect(await readManifest(index.sha256, { readInputDocument })).toEqual(shards);
});
