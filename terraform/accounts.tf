locals {
  accounts = {
    build   = "Builds and inspects worker images, which runs user-supplied code"
    control = "Runs the functions"
    deploy  = "Runs cloudbuild.yaml and builds the functions"
    invoker = "Authenticates Pub/Sub push requests to the functions"
    worker  = "Runs batches"
  }

  # Built from account_id, because for_each keys must be known at plan time and `email` is not.
  emails = {
    for name, account in google_service_account.this :
    name => "${account.account_id}@${var.project}.iam.gserviceaccount.com"
  }
  members       = { for name, email in local.emails : name => "serviceAccount:${email}" }
  worker_emails = distinct(concat([local.emails.worker], var.policy.service_accounts))
  pubsub_agent  = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
  # Pulls the image and reports node status on Dataproc runtime 3.0.
  dataproc_node_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-dataprocrmnode.iam.gserviceaccount.com"

  custom_roles = {
    control = concat(
      formatlist("compute.networks.%s", ["get", "list"]),
      formatlist("dataproc.batches.%s", ["cancel", "create", "delete", "get"]),
      formatlist("dataproc.operations.%s", ["cancel", "get"]),
      length(var.policy.clusters) == 0 ? [] : concat(
        ["dataproc.clusters.use"],
        formatlist("dataproc.jobs.%s", ["cancel", "create", "delete", "get"]),
      ),
    )
    # The permissions that a batch uses from roles/dataproc.worker and roles/dataproc.serverlessNode,
    # except storage.*: roles/dataproc.worker can delete any object in the project.
    worker = concat(
      formatlist("dataproc.agents.%s", ["create", "delete", "get", "list", "update"]),
      formatlist("dataproc.batches.%s", ["computeTuningConfig", "sparkApplicationWrite"]),
      ["dataproc.sessions.sparkApplicationWrite"],
      formatlist("dataproc.tasks.%s", ["lease", "listInvalidatedLeases", "reportStatus"]),
      formatlist("dataprocrm.nodePools.%s", ["create", "delete", "deleteNodes", "get", "list", "resize", "update"]),
      formatlist("dataprocrm.nodes.%s", ["get", "heartbeat", "list", "mintOAuthToken"]),
      formatlist("logging.logEntries.%s", ["create", "route"]),
      formatlist("monitoring.metricDescriptors.%s", ["create", "get", "list"]),
      formatlist("monitoring.monitoredResourceDescriptors.%s", ["get", "list"]),
      ["dataprocrm.operations.get", "monitoring.timeSeries.create", "serviceusage.services.use"],
    )
  }

  database_condition = "resource.name == 'projects/${var.project}/databases/${google_firestore_database.this.name}'"
  # Google creates these buckets on first use, so the grants are on the project, with a name condition.
  temp_bucket_condition     = "resource.name.startsWith('projects/_/buckets/dataproc-temp-')"
  function_source_condition = join(" || ", formatlist("resource.name.startsWith('projects/_/buckets/%s-')", ["gcf-v2-sources", "gcf-v2-uploads", "run-sources"]))

  project_grants = concat(
    [
      for name in keys(local.custom_roles) :
      { member = local.members[name], role = "projects/${var.project}/roles/${google_project_iam_custom_role.this[name].role_id}" }
    ],
    [
      { member = local.members.control, role = "roles/datastore.user", condition = local.database_condition },
      { member = local.members.worker, role = "roles/storage.objectAdmin", condition = local.temp_bucket_condition },
      { member = local.members.worker, role = "roles/storage.objectUser", condition = local.temp_bucket_condition },
      { member = local.members.worker, role = "roles/storage.bucketViewer", condition = local.temp_bucket_condition },
      # Image streaming needs this role.
      { member = local.members.worker, role = "roles/serviceusage.serviceUsageConsumer" },
      { member = local.members.build, role = "roles/logging.logWriter" },
      { member = local.members.deploy, role = "roles/logging.logWriter" },
      { member = local.members.deploy, role = "roles/cloudbuild.builds.editor" },
      { member = local.members.deploy, role = "roles/cloudfunctions.developer" },
      { member = local.members.deploy, role = "roles/storage.objectViewer", condition = local.function_source_condition },
    ],
    var.vertex_ai ? [{ member = local.members.worker, role = "roles/aiplatform.user" }] : [],
    [for member in var.submitters : { member = member, role = "roles/datastore.viewer", condition = local.database_condition }],
  )

  # The control plane can read only property_secrets, and the worker, which runs user code, only
  # model_key_secrets.
  secret_grants = merge([
    for account, names in { control = var.policy.property_secrets, worker = var.policy.model_key_secrets } : {
      for name in toset(names) :
      "${account} ${name}" => merge(regex(local.secret_pattern, name), { member = local.members[account] })
    }
  ]...)
}

resource "google_service_account" "this" {
  for_each = local.accounts

  project      = var.project
  account_id   = "${var.prefix}-${each.key}"
  display_name = "rootlast ${each.key}"
  description  = each.value

  depends_on = [google_project_service.this]
}

resource "google_project_iam_custom_role" "this" {
  for_each = local.custom_roles

  project     = var.project
  role_id     = replace("${var.prefix}-${each.key}", "-", "_")
  title       = "rootlast ${each.key}"
  permissions = each.value

  depends_on = [google_project_service.this]
}

resource "google_project_iam_member" "this" {
  for_each = { for grant in local.project_grants : "${grant.member} ${grant.role}" => grant }

  project = var.project
  member  = each.value.member
  role    = each.value.role

  dynamic "condition" {
    for_each = try([each.value.condition], [])

    content {
      title      = var.prefix
      expression = condition.value
    }
  }
}

resource "google_service_account_iam_member" "act_as" {
  for_each = merge(
    { for email in local.worker_emails : "control as ${email}" => { member = local.members.control, email = email } },
    {
      for name in ["build", "control", "deploy"] :
      "deploy as ${name}" => { member = local.members.deploy, email = local.emails[name] }
    },
  )

  service_account_id = "projects/-/serviceAccounts/${each.value.email}"
  role               = "roles/iam.serviceAccountUser"
  member             = each.value.member
}

# Google otherwise creates a service agent some time after its API is first used, and a grant to an
# agent that does not exist fails.
resource "google_workload_identity_service_agent" "this" {
  for_each = toset(["dataprocrm", "logging", "pubsub"])

  parent = "projects/${data.google_project.this.number}/locations/global/serviceProducers/${each.key}.googleapis.com"

  depends_on = [google_project_service.this]
}

# A service agent that is created on request does not get its default role.
resource "google_project_iam_member" "dataproc_node_agent" {
  project = var.project
  role    = "roles/dataprocrm.nodeServiceAgent"
  member  = local.dataproc_node_agent

  # IAM rejects a grant to a new agent for up to a minute. Building the indexes takes longer.
  depends_on = [google_firestore_index.this, google_workload_identity_service_agent.this]
}

# Lets Pub/Sub create the OIDC token of each push request.
resource "google_service_account_iam_member" "sign_pushes" {
  service_account_id = "projects/${var.project}/serviceAccounts/${local.emails.invoker}"
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent

  depends_on = [google_pubsub_topic_iam_member.publisher]
}

resource "google_secret_manager_secret_iam_member" "this" {
  for_each = { for key, grant in local.secret_grants : key => grant if grant.location == null }

  project   = each.value.project
  secret_id = each.value.id
  role      = "roles/secretmanager.secretAccessor"
  member    = each.value.member
}

resource "google_secret_manager_regional_secret_iam_member" "this" {
  for_each = { for key, grant in local.secret_grants : key => grant if grant.location != null }

  project   = each.value.project
  location  = each.value.location
  secret_id = each.value.id
  role      = "roles/secretmanager.secretAccessor"
  member    = each.value.member
}
