locals {
  notification_channel_ids = [for channel in google_monitoring_notification_channel.email : channel.id]
  quoted_service_names     = { for name, function in local.deployed_functions : name => "\"${function.name}\"" }
}

resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = var.project
  display_name = "${var.prefix}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.this]
}

resource "google_monitoring_alert_policy" "runs" {
  for_each = toset(["failed", "stalled"])

  project               = var.project
  display_name          = "${var.prefix}: a run has ${each.key}"
  combiner              = "OR"
  notification_channels = local.notification_channel_ids

  conditions {
    display_name = "A function logged a ${each.key} run"

    condition_matched_log {
      filter           = <<-FILTER
        resource.type="cloud_run_revision"
        resource.labels.service_name=(${join(" OR ", values(local.quoted_service_names))})
        jsonPayload.alert="${each.key}"
      FILTER
      label_extractors = { run_id = "EXTRACT(jsonPayload.run_id)" }
    }
  }

  alert_strategy {
    notification_rate_limit {
      period = "3600s"
    }
  }

  documentation {
    content = "`rootlast status $${log.extracted_label.run_id}` prints the cause and the next step."
  }
}

resource "google_monitoring_alert_policy" "dead_letters" {
  project               = var.project
  display_name          = "${var.prefix}: dead letters"
  combiner              = "OR"
  notification_channels = local.notification_channel_ids

  conditions {
    display_name = "The dead-letter subscription has undelivered messages"

    condition_threshold {
      filter = join(" AND ", [
        "resource.type=\"pubsub_subscription\"",
        "resource.labels.subscription_id=\"${google_pubsub_subscription.dead_letters.name}\"",
        "metric.type=\"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    content = "Read them with `gcloud pubsub subscriptions pull ${google_pubsub_subscription.dead_letters.name}`. Send any message from the requests topic again. The sweep recovers from the loss of all other messages."
  }
}

# The sweep detects stalled runs, so no other alert fires when the sweep itself stops.
resource "google_monitoring_alert_policy" "sweep" {
  project               = var.project
  display_name          = "${var.prefix}: the sweep has stopped"
  combiner              = "OR"
  notification_channels = local.notification_channel_ids

  conditions {
    display_name = "No sweep succeeded for 30 minutes"

    condition_prometheus_query_language {
      query    = "absent(sum(increase(run_googleapis_com:request_count{monitored_resource=\"cloud_run_revision\",service_name=${local.quoted_service_names.sweep},response_code_class=\"2xx\"}[15m])) > 0)"
      duration = "900s"
    }
  }

  documentation {
    content = "Run `rootlast doctor` to find the cause."
  }
}
