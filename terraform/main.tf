locals {
  topology = jsondecode(file("${path.module}/../functions/topology.json"))

  secret_pattern = "^projects/(?P<project>[^/]+)/(?:locations/(?P<location>[^/]+)/)?secrets/(?P<id>[^/]+)$"
  subnet_pattern = "^projects/[^/]+/regions/[^/]+/subnetworks/[^/]+$"
  # Excludes quotes, backslashes and wildcards, because prefixes are embedded in IAM conditions.
  uri_pattern = "^gs://(?P<bucket>[a-z0-9][a-z0-9._-]+)(?P<path>(?:/[^/'\"\\\\*]+)*)/?$"

  image_repository = "${var.region}-docker.pkg.dev/${var.project}/${google_artifact_registry_repository.workers.repository_id}"

  deployment = {
    version               = 1
    project               = var.project
    region                = var.region
    prefix                = var.prefix
    database              = google_firestore_database.this.name
    config_bucket         = local.buckets.configs
    staging_uri           = local.staging_uri
    images_uri            = "gs://${local.buckets.images}"
    image_repository      = local.image_repository
    build_service_account = local.emails.build
    service_account       = local.emails.worker
    subnet                = local.subnet
    staging_bucket        = local.buckets.dataproc
    max_live_batches      = var.max_live_batches
    prices                = var.prices
    policy = {
      projects                 = distinct(concat([var.project], var.policy.projects))
      regions                  = distinct(concat([var.region], var.policy.regions))
      service_accounts         = local.worker_emails
      subnets                  = distinct(concat([local.subnet], var.policy.subnets))
      clusters                 = var.policy.clusters
      image_repositories       = distinct(concat([local.image_repository], var.policy.image_repositories))
      secrets                  = distinct(concat(var.policy.property_secrets, var.policy.model_key_secrets))
      read_prefixes            = local.read_prefixes
      write_prefixes           = local.write_prefixes
      allow_unqualified_images = var.policy.allow_unqualified_images
      max_executors            = var.policy.max_executors
      max_ttl_s                = floor(var.policy.max_ttl_hours * 3600)
    }
  }
}

resource "google_project_service" "this" {
  for_each = toset(concat(local.topology.apis, var.vertex_ai ? ["aiplatform.googleapis.com"] : []))

  project = var.project
  service = each.key
  # Other resources in the project may depend on the API.
  disable_on_destroy = false
}

data "google_project" "this" {
  project_id = var.project
}

resource "google_artifact_registry_repository" "workers" {
  project       = var.project
  location      = var.region
  repository_id = var.prefix
  description   = "Worker images for Dataproc batches"
  format        = "DOCKER"

  docker_config {
    immutable_tags = true
  }

  depends_on = [google_project_service.this]
}

resource "google_artifact_registry_repository_iam_member" "workers" {
  for_each = merge(
    {
      for member in setunion(var.image_readers, var.submitters, [local.members.worker]) :
      "read ${member}" => { member = member, role = "reader" }
    },
    { for name in ["build", "deploy"] : "write ${name}" => { member = local.members[name], role = "writer" } },
  )

  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.workers.repository_id
  role       = "roles/artifactregistry.${each.value.role}"
  member     = each.value.member
}

# Not an entry of "workers": the agent's email contains the project number, which is unknown at plan
# time when the caller gives this module a depends_on, and so cannot be a for_each key.
resource "google_artifact_registry_repository_iam_member" "dataproc_node_agent" {
  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.workers.repository_id
  role       = "roles/artifactregistry.reader"
  member     = google_project_iam_member.dataproc_node_agent.member
}
