# yaml-language-server: $schema=../../config.schema.json
# A job that takes its work IDs from the plan, and writes its own files and receipts.
# Try it with: rootlast run examples/job-with-files --local
executor:
  name: dataproc_serverless
job:
  pyspark: ./sentences.py
  files: [./words.txt]
storage:
  backend: files
  path: gs://my-output/sentences
run:
  run_id: sentences
  num_samples: 10000
  shard_size: 1000
retry:
  shard_tries: 3 # declares that the job is idempotent
