# yaml-language-server: $schema=../../config.schema.json
executor:
  name: local
storage:
  path: ../datasets/tones
run:
  run_id: tones
  num_samples: 200
  shard_size: 50
generator: ./tones.py:generate
# requirements: ./requirements.txt # for libraries that rootlast does not include

# Every other key is a generator setting, validated against its `Settings`.
samples: 1024
snr_db: 15
