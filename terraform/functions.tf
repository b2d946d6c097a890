locals {
  # Any function except on-receipt can find that a run is complete, and then publishes it.
  function_sizes = {
    for name in keys(local.topology.functions) :
    name => name == "on-receipt" ? var.function_sizes.receipts : var.function_sizes.publishers
  }

  # Cloud Run's regional quotas apply to the sum over all services.
  max_function_usage = {
    memory_gib = sum([for size in values(local.function_sizes) : size.memory_gib * size.max_instances])
    cpu        = sum([for size in values(local.function_sizes) : size.cpu * size.max_instances])
  }

  functions = {
    for name, size in local.function_sizes : name => merge(local.topology.functions[name], size, {
      # 600 s is the maximum acknowledgement deadline of a Pub/Sub push.
      timeout_s = name == "on-receipt" ? 60 : 600
      environment = {
        ROOTLAST_DEPLOYMENT_JSON = jsonencode(local.deployment)
        # Node's default heap limit leaves much of the memory unused, and its default semi-space size
        # adds 150 MiB to the peak of a large publication.
        NODE_OPTIONS = "--max-old-space-size=${floor(size.memory_gib * 1024 * 0.75)} --max-semi-space-size=16"
      }
    })
  }

  deployed_functions = merge(google_cloudfunctions2_function.first, google_cloudfunctions2_function.this)
}

data "archive_file" "functions" {
  type             = "zip"
  source_dir       = coalesce(var.functions_dir, "${path.module}/../dist/functions")
  excludes         = ["node_modules"]
  output_path      = "${path.root}/.terraform/${var.prefix}-functions.zip"
  output_file_mode = "0644"
}

# The name contains the content hash, so that a code change redeploys the functions.
resource "google_storage_bucket_object" "functions" {
  bucket = local.buckets.source
  name   = "functions/${data.archive_file.functions.output_sha256}.zip"
  source = data.archive_file.functions.output_path

  lifecycle {
    create_before_destroy = true
  }
}

# Separate from the worker repository: function builds need mutable tags, and builds that run user
# code must not be able to write here.
resource "google_artifact_registry_repository" "functions" {
  project       = var.project
  location      = var.region
  repository_id = "${var.prefix}-functions"
  description   = "Images that Cloud Functions builds"
  format        = "DOCKER"

  depends_on = [google_project_service.this]
}

resource "google_artifact_registry_repository_iam_member" "functions" {
  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.functions.repository_id
  role       = "roles/artifactregistry.writer"
  member     = local.members.deploy
}

# Google creates the region's gcf-v2-sources bucket with the first function, and concurrent creations
# fail with 409. Instances of one resource cannot depend on each other, so one function has its own
# resource. A test checks that "first" and "this" have the same arguments.
resource "google_cloudfunctions2_function" "first" {
  for_each = { for name, function in local.functions : name => function if name == "sweep" }

  project  = var.project
  location = var.region
  name     = "${var.prefix}-${each.key}"

  build_config {
    runtime           = local.topology.runtime
    entry_point       = each.value.entry_point
    service_account   = "projects/${var.project}/serviceAccounts/${local.emails.deploy}"
    docker_repository = google_artifact_registry_repository.functions.id

    source {
      storage_source {
        bucket = google_storage_bucket_object.functions.bucket
        object = google_storage_bucket_object.functions.name
      }
    }
  }

  service_config {
    service_account_email            = local.emails.control
    ingress_settings                 = "ALLOW_INTERNAL_ONLY"
    available_memory                 = "${each.value.memory_gib}Gi"
    available_cpu                    = each.value.cpu
    max_instance_request_concurrency = each.value.concurrency
    max_instance_count               = each.value.max_instances
    timeout_seconds                  = each.value.timeout_s
    environment_variables            = each.value.environment
  }

  depends_on = [
    google_artifact_registry_repository_iam_member.functions,
    google_firestore_index.this,
    google_project_iam_member.this,
    google_pubsub_topic_iam_member.publisher,
    google_service_account_iam_member.act_as,
    google_storage_bucket_iam_member.this,
  ]
}

moved {
  from = google_cloudfunctions2_function.this["sweep"]
  to   = google_cloudfunctions2_function.first["sweep"]
}

resource "google_cloudfunctions2_function" "this" {
  for_each = { for name, function in local.functions : name => function if name != "sweep" }

  project  = var.project
  location = var.region
  name     = "${var.prefix}-${each.key}"

  build_config {
    runtime           = local.topology.runtime
    entry_point       = each.value.entry_point
    service_account   = "projects/${var.project}/serviceAccounts/${local.emails.deploy}"
    docker_repository = google_artifact_registry_repository.functions.id

    source {
      storage_source {
        bucket = google_storage_bucket_object.functions.bucket
        object = google_storage_bucket_object.functions.name
      }
    }
  }

  service_config {
    service_account_email            = local.emails.control
    ingress_settings                 = "ALLOW_INTERNAL_ONLY"
    available_memory                 = "${each.value.memory_gib}Gi"
    available_cpu                    = each.value.cpu
    max_instance_request_concurrency = each.value.concurrency
    max_instance_count               = each.value.max_instances
    timeout_seconds                  = each.value.timeout_s
    environment_variables            = each.value.environment
  }

  depends_on = [google_cloudfunctions2_function.first]
}

resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = local.functions

  project  = var.project
  location = var.region
  name     = local.deployed_functions[each.key].name
  role     = "roles/run.invoker"
  member   = local.members.invoker
}
