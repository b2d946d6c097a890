# yaml-language-server: $schema=../config.schema.json
# 100,000 narrowband samples on Dataproc Serverless. Add --local to generate the same records locally.
executor:
  name: dataproc_serverless
  dataproc: # a deployment supplies defaults for these
    project: my-project
    region: us-central1
    staging_uri: gs://my-staging/rootlast
    service_account: worker@my-project.iam.gserviceaccount.com
    # Without a deployment there is no default image, so set one:
    # image_uri: us-central1-docker.pkg.dev/my-project/rootlast/worker@sha256:...
    max_executors: 20
    labels:
      team: signals
storage:
  path: gs://my-output/training-set
run:
  run_id: training-set-v1
  num_samples: 100000
  shard_size: 1000
retry:
  max_cost_usd: 25

channel:
  snr_db: [0, 30]
  fading: rician
