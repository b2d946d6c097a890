locals {
  dead_letter_topic = local.topology.dead_letter_topic
  trigger_topics    = { for name, function in local.topology.functions : name => function.topic }

  staging_location = regex(local.uri_pattern, local.staging_uri)
  notifications = {
    on-config  = { bucket = local.buckets.configs, prefix = null }
    on-receipt = { bucket = local.staging_location.bucket, prefix = trimprefix("${local.staging_location.path}/${local.topology.receipts_prefix}", "/") }
  }

  # Not read from the data source below: its value is unknown in any plan that enables an API, which
  # would replace the grants.
  storage_agent = "serviceAccount:service-${data.google_project.this.number}@gs-project-accounts.iam.gserviceaccount.com"
  publishers = merge(
    {
      for topic in [local.trigger_topics.publish, local.topology.events_topic] :
      "control to ${topic}" => { topic = topic, member = local.members.control }
    },
    {
      for name in keys(local.notifications) :
      "storage to ${local.trigger_topics[name]}" => { topic = local.trigger_topics[name], member = local.storage_agent }
    },
    { for member in var.submitters : member => { topic = local.trigger_topics.on-request, member = member } },
    {
      "audit log"    = { topic = local.trigger_topics.on-batch, member = google_logging_project_sink.batches.writer_identity }
      "dead letters" = { topic = local.dead_letter_topic, member = local.pubsub_agent }
    },
  )
}

# Reading this data source also creates the Cloud Storage service agent.
data "google_storage_project_service_account" "this" {
  project = var.project

  depends_on = [google_project_service.this]
}

resource "google_pubsub_topic" "this" {
  for_each = toset(concat(values(local.trigger_topics), [local.topology.events_topic, local.dead_letter_topic]))

  project = var.project
  name    = "${var.prefix}-${each.key}"

  depends_on = [google_project_service.this]
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = local.publishers

  project = var.project
  topic   = google_pubsub_topic.this[each.value.topic].name
  role    = "roles/pubsub.publisher"
  member  = each.value.member

  # IAM rejects a grant to a new agent for up to a minute. Building the indexes takes longer.
  depends_on = [
    data.google_storage_project_service_account.this,
    google_firestore_index.this,
    google_workload_identity_service_agent.this,
  ]
}

resource "google_pubsub_subscription" "push" {
  for_each = local.trigger_topics

  project              = var.project
  name                 = google_pubsub_topic.this[each.value].name
  topic                = google_pubsub_topic.this[each.value].id
  ack_deadline_seconds = local.functions[each.key].timeout_s
  # Old sweep messages are redundant: each sweep reconciles every active run.
  message_retention_duration = each.key == "sweep" ? "600s" : "604800s"

  push_config {
    push_endpoint = local.deployed_functions[each.key].service_config[0].uri

    oidc_token {
      service_account_email = local.emails.invoker
    }
  }

  # By default Pub/Sub deletes a subscription after 31 days without activity.
  expiration_policy {
    ttl = ""
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "300s"
  }

  # 30 attempts take about two hours. A push that is rejected at max_instances counts as an attempt.
  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.this[local.dead_letter_topic].id
    max_delivery_attempts = 30
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker, google_service_account_iam_member.sign_pushes]
}

# The Pub/Sub service agent acknowledges each message that it forwards to the dead-letter topic.
resource "google_pubsub_subscription_iam_member" "dead_lettering" {
  for_each = local.trigger_topics

  project      = var.project
  subscription = google_pubsub_subscription.push[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}

# A topic with no subscription discards its messages. 31 days is the maximum retention.
resource "google_pubsub_subscription" "dead_letters" {
  project                    = var.project
  name                       = google_pubsub_topic.this[local.dead_letter_topic].name
  topic                      = google_pubsub_topic.this[local.dead_letter_topic].id
  message_retention_duration = "2678400s"

  expiration_policy {
    ttl = ""
  }
}

resource "google_storage_notification" "this" {
  for_each = local.notifications

  bucket             = each.value.bucket
  object_name_prefix = each.value.prefix
  topic              = google_pubsub_topic.this[local.trigger_topics[each.key]].id
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "JSON_API_V1"

  # Cloud Storage checks its permission to publish when the notification is created.
  depends_on = [google_pubsub_topic_iam_member.publisher]
}

# Dataproc sends no event when a batch ends. The last audit-log entry of the CreateBatch operation is
# written after that, and triggers on-batch, which reads the state with GetBatch.
resource "google_logging_project_sink" "batches" {
  project                = var.project
  name                   = google_pubsub_topic.this[local.trigger_topics.on-batch].name
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.this[local.trigger_topics.on-batch].id}"
  unique_writer_identity = true
  filter                 = <<-FILTER
    protoPayload.serviceName="dataproc.googleapis.com"
    protoPayload.methodName="google.cloud.dataproc.v1.BatchController.CreateBatch"
  FILTER
}

resource "google_cloud_scheduler_job" "sweep" {
  project  = var.project
  region   = var.region
  name     = "${var.prefix}-sweep"
  schedule = "* * * * *"

  pubsub_target {
    topic_name = google_pubsub_topic.this[local.trigger_topics.sweep].id
    data       = base64encode("{}")
  }
}

resource "google_cloud_scheduler_job" "schedule" {
  for_each = var.schedules

  project   = var.project
  region    = var.region
  name      = "${var.prefix}-schedule-${each.key}"
  schedule  = each.value.cron
  time_zone = each.value.time_zone

  pubsub_target {
    topic_name = google_pubsub_topic.this[local.trigger_topics.on-request].id
    data       = base64encode(each.value.request)
  }

  depends_on = [google_pubsub_subscription.push]
}
