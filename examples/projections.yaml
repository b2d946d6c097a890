# yaml-language-server: $schema=../config.schema.json
# Each scene is generated once, and every projection adds its fields to the one record.
executor:
  name: local
  dataproc:
    observation_contract_version: 1 # required on Dataproc, with a qualified image (docs/images.md)
storage:
  path: ./datasets/projected
run:
  run_id: projected
  num_samples: 200
  shard_size: 50
projections:
  - iq
  - name: spectrogram
    settings:
      fft_size: 256
