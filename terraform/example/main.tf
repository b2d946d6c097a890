# The root module that `npm run deploy` applies. Keep your settings here.

terraform {
  required_version = ">= 1.11"

  # A backend cannot read variables, so the bucket is passed to `terraform init -backend-config`.
  backend "gcs" {}
}

variable "project" {
  description = "The Google Cloud project ID."
  type        = string
}

variable "region" {
  description = "The region of all functions, batches and storage."
  type        = string
}

module "rootlast" {
  source = "./.."

  project      = var.project
  region       = var.region
  state_bucket = "${var.project}-rootlast-state"

  # alert_emails    = ["data-team@example.com"]
  # submitters      = ["group:data-team@example.com"]
  # dataset_readers = ["group:ml@example.com"]
  # image_readers   = ["serviceAccount:worker@other-project.iam.gserviceaccount.com"]

  # output_uri  = "gs://my-output/datasets"
  # staging_uri = "gs://my-staging/rootlast"
  # subnet      = "projects/my-project/regions/us-central1/subnetworks/spark"

  # max_live_batches = 10
  # vertex_ai        = true

  # function_quota = { memory_gib = 80, cpu = 40 }
  # function_sizes = { publishers = { max_instances = 3 } }

  # policy = {
  #   read_prefixes     = ["gs://my-jobs"]
  #   write_prefixes    = ["gs://my-other-output/team-a"]
  #   model_key_secrets = ["projects/my-project/secrets/gemini-key"]
  #   max_executors     = 200
  # }

  # schedules = {
  #   nightly = {
  #     cron = "0 2 * * *"
  #     request = jsonencode({
  #       action     = "run"
  #       config_uri = "gs://my-jobs/nightly.yaml"
  #       overrides  = { run = { run_id = "nightly-{date}" }, storage = { path = "gs://my-output/datasets/{date}" } }
  #     })
  #   }
  # }
}

output "deployment" {
  description = "The contents of deployment.json, which the CLI and the client read."
  value       = module.rootlast.deployment
}

output "output_uri" {
  description = "The default gs:// prefix for datasets."
  value       = module.rootlast.output_uri
}

output "pipeline_account" {
  description = "The service account that runs cloudbuild.yaml."
  value       = module.rootlast.pipeline_account
}

output "pipeline_source" {
  description = "The gs:// prefix to which `gcloud builds submit` uploads the source."
  value       = module.rootlast.pipeline_source
}
