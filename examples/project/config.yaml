# yaml-language-server: $schema=../../config.schema.json
# A generator in several modules, with a data file and a third-party library.
executor:
  name: local
storage:
  backend: files
  path: ../datasets/reviews
run:
  run_id: reviews
  num_samples: 200
  shard_size: 50
  include: [./data]
generator: ./reviews.py:generate
requirements: ./requirements.txt

max_sentences: 3
