output "deployment" {
  description = "The contents of deployment.json, which the CLI and the client read. Print it with `terraform output -json deployment`."
  value       = local.deployment

  # A config that is uploaded before these exist triggers no function or is rejected.
  depends_on = [
    google_cloud_scheduler_job.sweep,
    google_pubsub_subscription.push,
    google_storage_notification.this,
  ]
}

output "output_uri" {
  description = "The default gs:// prefix for datasets. policy.write_prefixes allows others."
  value       = local.output_uri
}

output "pipeline_account" {
  description = "The service account that runs cloudbuild.yaml, for `gcloud builds submit --service-account`."
  value       = "projects/${var.project}/serviceAccounts/${local.emails.deploy}"
}

output "pipeline_source" {
  description = "The gs:// prefix from which pipeline_account can read the uploaded source, for `--gcs-source-staging-dir`."
  value       = "gs://${local.buckets.source}/builds"
}
