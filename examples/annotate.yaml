# yaml-language-server: $schema=../config.schema.json
# Captions a published dataset with Gemini. Without `inference`, the template runs offline.
executor:
  name: dataproc_serverless
run:
  run_id: training-set-v1-captions
annotation:
  dataset: gs://my-output/training-set
  name: captions
  template: caption.declared.v1
  inference:
    model: gemini-3.8-flash # a fixed version, so that every row comes from one model
    concurrency: 16 # concurrent requests across the whole run
    # Vertex AI is called as the batch's service account, unless you set an API key:
    # api_key_secret: projects/my-project/secrets/gemini-key/versions/latest
  dataproc:
    max_executors: 4
