locals {
  subnet = coalesce(var.subnet, one([
    for subnet in google_compute_subnetwork.this :
    "projects/${var.project}/regions/${var.region}/subnetworks/${subnet.name}"
  ]))
}

resource "google_compute_network" "this" {
  count = var.subnet == null ? 1 : 0

  project                 = var.project
  name                    = var.prefix
  auto_create_subnetworks = false

  depends_on = [google_project_service.this]
}

resource "google_compute_subnetwork" "this" {
  count = var.subnet == null ? 1 : 0

  project       = var.project
  region        = var.region
  name          = var.prefix
  network       = google_compute_network.this[0].id
  ip_cidr_range = "10.96.0.0/18"
  # Batches have no external IP address, so they need this to reach Cloud Storage and Dataproc.
  private_ip_google_access = true
}

# The Spark driver and executors connect to each other on ephemeral ports.
resource "google_compute_firewall" "internal" {
  count = var.subnet == null ? 1 : 0

  project            = var.project
  name               = "${var.prefix}-internal"
  network            = google_compute_network.this[0].id
  source_ranges      = [google_compute_subnetwork.this[0].ip_cidr_range]
  destination_ranges = [google_compute_subnetwork.this[0].ip_cidr_range]

  allow {
    protocol = "all"
  }
}

resource "google_compute_router" "this" {
  count = var.cloud_nat ? 1 : 0

  project = var.project
  region  = var.region
  name    = var.prefix
  network = google_compute_network.this[0].id
}

resource "google_compute_router_nat" "this" {
  count = var.cloud_nat ? 1 : 0

  project                            = var.project
  region                             = var.region
  name                               = var.prefix
  router                             = google_compute_router.this[0].name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}
