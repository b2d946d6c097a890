import type { Template } from "./template.ts";

const createConfig = (runId: string): string => `\
# Check it:  rootlast validate config.yaml
# Try it:    rootlast run config.yaml --preview 8
# Run it:    rootlast run config.yaml
# See it:    rootlast show dataset

executor:
  name: local # or dataproc_serverless

storage:
  backend: files # Parquet files in dataset/data; or delta, for a Delta Lake table
  path: ./dataset # a directory beside this file, or gs://bucket/prefix
  schema: { quantity: int16 } # optional: the other columns' types are inferred

run:
  run_id: ${JSON.stringify(runId)}
  num_samples: 10000 # calls of the generator
  shard_size: 2500 # calls per file, the unit of storage and retry
  seed: 0

generator: ./orders.py:generate

# Every other top-level key is passed to the generator in \`settings\`.
unit_prices: { tea: 3.5, coffee: 4.25, cake: 6.0 }
coupon_rate: 0.2
`;

const GENERATOR = `\
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 1, tzinfo=UTC)


def generate(settings, index, rng):
    """Returns one row. It may also return a list of rows, an Arrow table or a data frame.

    \`rng\` is a NumPy generator seeded from run.seed and \`index\`, so a retry gives the same row.
    """
    product = str(rng.choice(sorted(settings["unit_prices"])))
    quantity = 1 + int(rng.poisson(2))
    has_coupon = rng.random() < settings["coupon_rate"]
    return {
        "order_id": index,
        "ordered_at": START + timedelta(minutes=int(rng.triangular(0, 300, 365) * 24 * 60)),
        "product": product,
        "quantity": quantity,
        "total": quantity * settings["unit_prices"][product],
        "coupon": "WELCOME" if has_coupon else None,
    }
`;

export const createTableFiles: Template = (runId) => ({
  "config.yaml": createConfig(runId),
  "orders.py": GENERATOR,
});
