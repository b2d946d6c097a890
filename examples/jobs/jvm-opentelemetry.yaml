# yaml-language-server: $schema=../../config.schema.json
# A JVM job in your own image, traced by an OpenTelemetry agent in that image.
executor:
  name: dataproc_serverless
  dataproc:
    project: my-project
    region: us-central1
    staging_uri: gs://my-staging/rootlast
    service_account: worker@my-project.iam.gserviceaccount.com
    runtime_version: 2.3
    image_uri: us-central1-docker.pkg.dev/my-project/spark/flare:1.0 # a job may use a tag
    properties:
      spark.plugins: io.flare.spark.plugin.FlareSparkPlugin
      spark.driver.extraJavaOptions: >-
        -javaagent:/opt/flare/opentelemetry-javaagent.jar
        -Dotel.javaagent.extensions=/opt/flare/flare-spark.jar
        -Dotel.service.name=my-app-driver
      spark.executor.extraJavaOptions: >-
        -javaagent:/opt/flare/opentelemetry-javaagent.jar
        -Dotel.javaagent.extensions=/opt/flare/flare-spark.jar
        -Dotel.service.name=my-app-executor
    # Read when the batch is submitted. The batch exposes them, so it is deleted after it ends.
    secret_properties:
      spark.dataproc.driverEnv.OTEL_EXPORTER_OTLP_HEADERS: &headers projects/my-project/secrets/otlp-headers/versions/latest
      spark.executorEnv.OTEL_EXPORTER_OTLP_HEADERS: *headers
job:
  main_class: com.example.Main
  jars: [gs://my-bucket/app.jar]
run:
  run_id: traced-app-{date}
