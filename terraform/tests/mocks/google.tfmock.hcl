mock_data "google_project" {
  defaults = { number = "1234" }
}

mock_resource "google_logging_project_sink" {
  defaults = { writer_identity = "serviceAccount:service-1234@gcp-sa-logging.iam.gserviceaccount.com" }
}
