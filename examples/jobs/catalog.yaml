# yaml-language-server: $schema=../../config.schema.json
# A PySpark job on runtime 3.0 with a catalog from a jar. Its config is listed in `files`.
executor:
  name: dataproc_serverless
  dataproc:
    project: my-project
    region: us-central1
    staging_uri: gs://my-staging/rootlast
    service_account: worker@my-project.iam.gserviceaccount.com
    runtime_version: 3.0
    subnet: my-subnet # needs Cloud NAT, for executors to reach the API
    properties:
      spark.sql.catalog.api: com.apilytics.spark.RESTCatalog
      spark.sql.catalog.api.config: api.conf
job:
  pyspark: gs://my-bucket/my-job.py
  jars: [gs://my-bucket/apilytics.jar]
  files: [gs://my-bucket/api.conf, gs://my-bucket/api-spec.yaml]
run:
  run_id: catalog-{date}
