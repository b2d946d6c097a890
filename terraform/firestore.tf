resource "google_firestore_database" "this" {
  project     = var.project
  name        = var.prefix
  location_id = var.region
  type        = "FIRESTORE_NATIVE"
  # `terraform destroy` keeps the database, which stores the history of every run.
  deletion_policy = "ABANDON"

  depends_on = [google_project_service.this]
}

# A query needs a composite index only if it filters on one field and orders by another.
resource "google_firestore_index" "this" {
  for_each = { for index in local.topology.indexes : join(" ", flatten([index.collection, index.fields])) => index }

  project    = var.project
  database   = google_firestore_database.this.name
  collection = each.value.collection

  dynamic "fields" {
    for_each = each.value.fields

    content {
      field_path = fields.value[0]
      order      = { asc = "ASCENDING", desc = "DESCENDING" }[fields.value[1]]
    }
  }
}

# No query uses these fields. Indexing them would slow every write, and a large map would approach
# the limit of 40,000 index entries per document.
resource "google_firestore_field" "unindexed" {
  for_each = merge([
    for collection, fields in local.topology.unindexed :
    { for field in fields : "${collection}.${field}" => { collection = collection, field = field } }
  ]...)

  project    = var.project
  database   = google_firestore_database.this.name
  collection = each.value.collection
  field      = each.value.field

  index_config {}
}
