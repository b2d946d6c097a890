mock_provider "google" {
  source = "./tests/mocks"
}

variables {
  project = "acme"
  # Any directory works, because nothing is deployed.
  functions_dir = "tests/mocks"

  prefix                 = "team-a"
  alert_emails           = ["data@example.com"]
  dataset_readers        = ["group:ml@example.com"]
  image_readers          = ["serviceAccount:worker@other-project.iam.gserviceaccount.com"]
  submitters             = ["group:data@example.com"]
  output_uri             = "gs://shared-output/sets/"
  staging_uri            = "gs://shared-staging/rootlast/"
  state_bucket           = "acme-rootlast-state"
  subnet                 = "projects/host/regions/us-central1/subnetworks/spark"
  vertex_ai              = true
  worker_delete_prefixes = ["gs://shared-output/tables", "gs://lake/a/b/c/d/e/f/g/"]

  policy = {
    clusters          = ["etl"]
    service_accounts  = ["etl-jobs@acme-data.iam.gserviceaccount.com"]
    property_secrets  = ["projects/acme/secrets/otel"]
    model_key_secrets = ["projects/acme/locations/us-central1/secrets/gemini"]
    read_prefixes     = ["gs://shared-output/sets"]
    max_ttl_hours     = 0.5
  }

  schedules = {
    nightly = { cron = "0 2 * * *", request = "{\"action\":\"run\",\"config_uri\":\"gs://shared-output/sets/n.yaml\"}" }
  }
}

run "uses_existing_buckets_and_subnet" {
  command = plan

  assert {
    condition     = keys(google_storage_bucket.this) == ["configs", "dataproc", "images", "source"] && length(google_compute_network.this) == 0
    error_message = "The module must not create a bucket or network for which a variable is set."
  }

  assert {
    condition     = output.deployment.staging_uri == "gs://shared-staging/rootlast" && output.deployment.subnet == var.subnet
    error_message = "The deployment output must contain subnet, and staging_uri without its trailing slash."
  }

  assert {
    condition     = google_storage_notification.this["on-receipt"].object_name_prefix == "rootlast/receipts/"
    error_message = "The receipt notification must filter on the staging prefix."
  }
}

run "grants_follow_the_policy" {
  assert {
    condition = [
      for grant in google_storage_bucket_iam_member.this : grant.condition[0].expression
      if grant.member == local.members.worker && grant.role == "roles/storage.objectUser" && grant.bucket == "shared-output"
    ] == ["(resource.name == 'projects/_/buckets/shared-output' || resource.name.startsWith('projects/_/buckets/shared-output/objects/tables/'))"]
    error_message = "The worker must be able to delete only under worker_delete_prefixes, matched on whole path segments."
  }

  assert {
    condition     = toset([for grant in google_storage_bucket_iam_member.this : grant.role if grant.member == "group:ml@example.com"]) == toset(["roles/storage.objectViewer"])
    error_message = "dataset_readers must have only roles/storage.objectViewer."
  }

  assert {
    condition = alltrue([
      [for grant in google_secret_manager_secret_iam_member.this : [grant.secret_id, grant.member]] == [["otel", local.members.control]],
      [for grant in google_secret_manager_regional_secret_iam_member.this : [grant.secret_id, grant.member]] == [["gemini", local.members.worker]],
    ])
    error_message = "Only the control plane may read property_secrets, and only the worker model_key_secrets."
  }

  assert {
    condition     = contains([for grant in google_project_iam_member.this : grant.member if grant.role == "roles/aiplatform.user"], local.members.worker)
    error_message = "vertex_ai must grant the worker roles/aiplatform.user."
  }

  assert {
    condition     = contains(google_project_iam_custom_role.this["control"].permissions, "dataproc.jobs.create")
    error_message = "policy.clusters must grant the control plane dataproc.jobs.create."
  }

  assert {
    condition     = base64decode(google_cloud_scheduler_job.schedule["nightly"].pubsub_target[0].data) == var.schedules.nightly.request && google_cloud_scheduler_job.schedule["nightly"].pubsub_target[0].topic_name == google_pubsub_topic.this["requests"].id
    error_message = "A schedule must publish its request unchanged to the requests topic."
  }
}
