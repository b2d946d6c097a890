import type { Template } from "./template.ts";

const createConfig = (runId: string): string => `\
# Check it:  rootlast validate config.yaml
# Try it:    rootlast run config.yaml --preview 8
# Run it:    rootlast run config.yaml

executor:
  name: local # or dataproc_serverless
  # parallelism: 4 # worker processes; default all cores
  # dataproc: # a deployment supplies the omitted keys
  #   project: my-project
  #   region: us-central1
  #   staging_uri: gs://my-staging/rootlast
  #   service_account: worker@my-project.iam.gserviceaccount.com

storage:
  backend: signal_dataset
  path: ./dataset # a directory beside this file, or gs://bucket/prefix

run:
  run_id: ${JSON.stringify(runId)}
  num_samples: 1000
  shard_size: 100 # samples per shard, the unit of storage and retry
  seed: 0

generator: narrowband # or a plugin's name, or ./my_gen.py:generate

# The five blocks below are narrowband's settings. Each sample draws its own value from a
# [low, high] range; one number fixes the value.

scene:
  sample_rate_hz: 1000000
  samples: 4096 # complex samples in each record

emitter:
  modulations: [bpsk, qpsk, 8psk, 16qam, 64qam, 2fsk, 4fsk, am, fm]
  bandwidth_hz: [40000, 160000]
  rolloff: [0.2, 0.5]
  interferers: [0, 2] # other emitters in the same record

channel:
  snr_db: [5, 30]
  interferer_snr_db: [0, 20]
  carrier_offset_hz: 0
  fading: none # or rayleigh, rician

placement:
  frequency_hz: [-300000, 300000]
  duration_fraction: [0.4, 1.0]

label:
  occupied_power_fraction: 0.99 # the fraction of power inside occupied_bandwidth_hz

# Caption every record once the dataset is published:
# annotation:
#   name: captions
#   template: caption.declared.v1
`;

export const createNarrowbandFiles: Template = (runId) => ({ "config.yaml": createConfig(runId) });
