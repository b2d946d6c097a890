import type { Template } from "./template.ts";

const createConfig = (runId: string): string => `\
# Run it here:        rootlast run config.yaml
# Read its output:    rootlast logs ${runId}
# Run it after edits: rootlast run config.yaml --fresh

executor:
  name: local # or dataproc_serverless
  dataproc:
    runtime_version: "2.3" # also selects the local Spark and Python
    # properties:
    #   spark.sql.shuffle.partitions: "8"

job:
  pyspark: ./etl.py # the local modules that it imports are staged too
  files: [./orders.csv] # copied to the job's working directory
  # Locally, gs://my-output is the directory .rootlast/buckets/my-output.
  args: [--output, "gs://my-output/revenue/{date}"]

run:
  run_id: ${JSON.stringify(runId)}
`;

const ETL_SOURCE = `\
"""Sums the revenue of each country, and writes it as Parquet."""

import argparse
import csv

from pyspark.sql import SparkSession, functions


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--output", required=True)
    args = parser.parse_args()

    spark = SparkSession.builder.appName("revenue").getOrCreate()
    # Read larger inputs from a bucket, with spark.read.
    with open("orders.csv", newline="") as file:
        rows = [(row["country"], int(row["amount"])) for row in csv.DictReader(file)]
    orders = spark.createDataFrame(rows, "country string, amount long")

    revenue = orders.groupBy("country").agg(functions.sum("amount").alias("revenue"))
    revenue.write.mode("overwrite").parquet(args.output)
    spark.read.parquet(args.output).orderBy("country").show()


if __name__ == "__main__":
    main()
`;

export const createSparkJobFiles: Template = (runId) => ({
  "config.yaml": createConfig(runId),
  "etl.py": ETL_SOURCE,
  "orders.csv": "country,amount\nDE,120\nFR,80\nDE,45\nJP,300\nFR,20\n",
});
