import type { Snapshot, TableOpener } from "../../extension/output-format.ts";
import { isGcsUri } from "../../util/uri.ts";

/** A file of layout version 1, whose `data/` also contains uncommitted attempts. */
const IN_PLACE_PATH = /^data\/\d{8}\/\d+\//;

export function getTableOpener(uri: string, { part }: Snapshot): TableOpener | undefined {
  const paths = part?.objects.map(({ path }) => path) ?? [];
  if (!paths.every((path) => path.endsWith(".parquet"))) return undefined;
  if (!paths.some((path) => IN_PLACE_PATH.test(path))) {
    const table = `pl.scan_parquet(${JSON.stringify(`${uri}/data/`)}, glob=False)`;
    return { packages: ["polars"], imports: "import polars as pl", expression: table };
  }
  const directory = JSON.stringify(`${uri}/`);
  const files = `json.loads(fsspec.core.url_to_fs(${directory})[0].cat_file(${directory} + "root.json"))["files"]`;
  const scans = `pl.scan_parquet(${directory} + file["path"], glob=False) for file in ${files}`;
  return {
    packages: ["polars", isGcsUri(uri) ? "gcsfs" : "fsspec"],
    imports: "import json, fsspec, polars as pl",
    expression: `pl.concat([${scans}], how="diagonal_relaxed")`,
  };
}
