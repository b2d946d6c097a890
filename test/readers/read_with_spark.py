"""Prints, as JSON, the rows that one Spark session reads from each table, sorted by `id`.

Usage: read_with_spark.py JAR_DIRECTORY FORMAT:PATH...
"""

import json
import sys

from pyspark.sql import SparkSession

jar_directory, *tables = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.extraClassPath", f"{jar_directory}/*")
    .config("spark.databricks.delta.snapshotPartitions", "1")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    .getOrCreate()
)


def read_rows(table):
    table_format, path = table.split(":", 1)
    rows = spark.read.format(table_format).load(path).collect()
    return sorted((row.asDict() for row in rows), key=lambda row: row["id"])


print(json.dumps([read_rows(table) for table in tables], default=str))
