import type { Template } from "./template.ts";

const FUNCTION = `import pyarrow as pa
import pyarrow.compute as pc


def transform(settings: dict, batch: pa.Table) -> pa.Table:
    """Adds a word count to each review, and drops the short ones.

    Annotate \`batch\` as pandas.DataFrame or polars.DataFrame to receive one of those.
    """
    word_counts = pc.list_value_length(pc.utf8_split_whitespace(batch["text"]))
    reviews = batch.append_column("word_count", word_counts)
    return reviews.filter(pc.field("word_count") >= settings["min_word_count"])
`;

const REVIEWS = `id,stars,text
001,5,"Boils a full litre in three minutes, and the handle stays cool."
002,1,Leaks.
003,4,The lid is stiff at first but loosens after a week.
004,2,Too loud
005,3,"It works, though the cable is short."
`;

export const createTransformFiles: Template = (runId) => ({
  "config.yaml": `# Try it with \`rootlast run . --preview 5\`, and run it with \`rootlast run .\`

transform:
  # A file, glob, directory or published dataset: Parquet, JSON Lines or CSV.
  input: ./reviews/*.csv
  # A function, or a class that each worker process constructs once.
  function: ./transform.py:transform
  settings:
    min_word_count: 3
  batch_size: 1024

storage:
  # A Delta Lake table. \`files\` writes plain Parquet.
  backend: delta
  path: ./dataset

run:
  run_id: ${JSON.stringify(runId)}
`,
  "transform.py": FUNCTION,
  "reviews/reviews.csv": REVIEWS,
});
