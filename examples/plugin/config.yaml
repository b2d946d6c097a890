# Build the wheel, then run this directory. The package itself is never installed.
#   python3 -m pip wheel --no-deps --wheel-dir examples/plugin/dist examples/plugin
#   rootlast run examples/plugin
executor:
  name: local
  dataproc:
    # Local runs use these too.
    extra_packages: [dist/rootlast_chirps-1.0.0-py3-none-any.whl]
    observation_contract_version: 1 # projections need it on Dataproc
storage:
  path: ./dataset
run:
  run_id: chirps
  num_samples: 40
  shard_size: 20

generator: chirp
chirp:
  samples: 1024

projections:
  - iq
  - name: envelope
    settings: { every: 8 }

annotation:
  name: sweeps
  template: sweep.v1
