locals {
  bucket_kinds = compact([
    "configs",
    "dataproc",
    "images",
    "source",
    var.output_uri == null ? "datasets" : null,
    var.staging_uri == null ? "staging" : null,
  ])
  # `terraform destroy` keeps these buckets, which store user data.
  retained_bucket_kinds = ["configs", "datasets"]
  # Soft delete would bill each deleted temporary object for seven more days.
  temporary_bucket_kinds = ["dataproc", "staging"]
  # Objects under these prefixes expire after 90 days. Staging has none: a resume reads its receipts.
  expiring_prefixes = { configs = "uploads/", dataproc = "google-cloud-dataproc-metainfo/", source = "builds/" }

  buckets     = { for kind, bucket in google_storage_bucket.this : kind => bucket.name }
  output_uri  = var.output_uri == null ? "gs://${local.buckets["datasets"]}" : trimsuffix(var.output_uri, "/")
  staging_uri = var.staging_uri == null ? "gs://${local.buckets["staging"]}" : trimsuffix(var.staging_uri, "/")

  delete_prefixes = [for uri in var.worker_delete_prefixes : trimsuffix(uri, "/")]
  write_prefixes = distinct(concat(
    [local.output_uri],
    [for uri in var.policy.write_prefixes : trimsuffix(uri, "/")],
    local.delete_prefixes,
  ))
  read_prefixes = distinct(concat(
    ["gs://${local.buckets.configs}"],
    local.write_prefixes,
    [for uri in var.policy.read_prefixes : trimsuffix(uri, "/")],
  ))

  # The only output objects that the control plane can replace, delete or move: the annotation
  # catalog, and those under a dataset's _rootlast/, such as the claim. Moving an object takes
  # permission to delete the source and to create the destination, so published files are immutable.
  mutable_object_condition = "resource.name.endsWith('/annotations/catalog.json') || resource.name.extract('/_rootlast/{rest}') != ''"

  worker_read_uris      = concat(local.read_prefixes, [local.staging_uri])
  worker_read_locations = [for uri in local.worker_read_uris : regex(local.uri_pattern, uri)]

  # Each role is roles/storage.<role>. Replacing an object needs storage.objects.delete, so
  # objectCreator can only add objects.
  storage_access_rules = [
    { members = [local.members.control], role = "objectViewer", uris = concat(local.read_prefixes, ["gs://${local.buckets.images}"]) },
    { members = [local.members.control], role = "objectCreator", uris = local.write_prefixes },
    { members = [local.members.control], role = "objectUser", uris = local.write_prefixes, condition = local.mutable_object_condition },
    { members = [local.members.control], role = "objectUser", uris = ["gs://${local.buckets.configs}"], condition = "resource.name.endsWith('.answer.txt')" },
    { members = [local.members.control], role = "objectUser", uris = [local.staging_uri] },
    { members = [local.members.control], role = "objectViewer", uris = ["gs://${local.buckets.dataproc}"] },

    { members = [local.members.worker], role = "objectViewer", uris = local.worker_read_uris },
    { members = [local.members.worker], role = "objectCreator", uris = concat(local.write_prefixes, [local.staging_uri]) },
    { members = [local.members.worker], role = "objectUser", uris = concat(local.delete_prefixes, ["gs://${local.buckets.dataproc}"]) },
    { members = [local.members.worker], role = "objectAdmin", uris = ["gs://${local.buckets.dataproc}"] },
    # For storage.buckets.get, which Spark's Cloud Storage connector calls. The role reads no object.
    { members = [local.members.worker], role = "legacyBucketReader", uris = formatlist("gs://%s", concat([local.buckets.dataproc], local.worker_read_locations[*].bucket)) },

    { members = [local.members.build], role = "objectViewer", uris = ["gs://${local.buckets.images}/builds"] },
    { members = [local.members.deploy], role = "objectUser", uris = formatlist("gs://%s", compact([local.buckets.images, local.buckets.source, var.state_bucket])) },

    { members = var.submitters, role = "objectUser", uris = ["gs://${local.buckets.configs}"] },
    { members = var.submitters, role = "objectViewer", uris = concat(local.read_prefixes, [local.staging_uri, "gs://${local.buckets.images}", "gs://${local.buckets.dataproc}"]) },
    { members = var.dataset_readers, role = "objectViewer", uris = local.write_prefixes },
  ]

  storage_grants = distinct(flatten([
    for rule in local.storage_access_rules : [
      for pair in setproduct(rule.members, rule.uris) :
      merge(regex(local.uri_pattern, pair[1]), { member = pair[0], role = rule.role, condition = try(rule.condition, null) })
    ]
  ]))

  # For gs://b/x/y, the paths /x and /x/y, grouped by bucket.
  ancestor_paths = {
    for location in local.worker_read_locations : location.bucket => [
      for depth in range(1, length(split("/", location.path))) :
      join("/", slice(split("/", location.path), 0, depth + 1))
    ]...
  }
  # An IAM condition can have 12 logical operators, so it fits 6 paths with two names each.
  ancestor_grants = merge([
    for bucket, paths in local.ancestor_paths : {
      for index, chunk in chunklist(distinct(flatten(paths)), 6) :
      "gs://${bucket} ${index}" => { bucket = bucket, paths = chunk }
    }
  ]...)
}

resource "google_storage_bucket" "this" {
  for_each = toset(local.bucket_kinds)

  project                     = var.project
  name                        = "${var.project}-${var.prefix}-${each.key}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  deletion_policy             = contains(local.retained_bucket_kinds, each.key) ? "ABANDON" : "DELETE"
  force_destroy               = !contains(local.retained_bucket_kinds, each.key)

  dynamic "soft_delete_policy" {
    for_each = contains(local.temporary_bucket_kinds, each.key) ? [0] : []

    content {
      retention_duration_seconds = soft_delete_policy.value
    }
  }

  dynamic "lifecycle_rule" {
    for_each = try([local.expiring_prefixes[each.key]], [])

    content {
      condition {
        age            = 90
        matches_prefix = [lifecycle_rule.value]
      }
      action {
        type = "Delete"
      }
    }
  }

  depends_on = [google_project_service.this]
}

# Changing a key, a role or the text of a condition replaces the grant, which interrupts access.
resource "google_storage_bucket_iam_member" "this" {
  for_each = {
    for grant in local.storage_grants :
    "${grant.member} ${grant.role} gs://${grant.bucket}${grant.path}${grant.condition == null ? "" : " (some names)"}" => grant
  }

  bucket = each.value.bucket
  role   = "roles/storage.${each.value.role}"
  member = each.value.member

  dynamic "condition" {
    for_each = each.value.path == "" && each.value.condition == null ? [] : [each.value]

    content {
      title = var.prefix
      # IAM checks storage.objects.list against the bucket, so the condition also matches its name.
      expression = join(" && ", formatlist("(%s)", compact([
        condition.value.path == "" ? null : join(" || ", [
          "resource.name == 'projects/_/buckets/${condition.value.bucket}'",
          "resource.name.startsWith('projects/_/buckets/${condition.value.bucket}/objects${condition.value.path}/')",
        ]),
        condition.value.condition,
      ])))
    }
  }
}

# Spark's Cloud Storage connector reads the metadata of a path and of each ancestor, with and without
# the trailing slash, and fails on a 403. This grants those exact names, and nothing under them.
resource "google_storage_bucket_iam_member" "ancestors" {
  for_each = local.ancestor_grants

  bucket = each.value.bucket
  role   = "roles/storage.objectViewer"
  member = local.members.worker

  condition {
    title = var.prefix
    expression = join(" || ", [
      for pair in setproduct(each.value.paths, ["", "/"]) :
      "resource.name == 'projects/_/buckets/${each.value.bucket}/objects${pair[0]}${pair[1]}'"
    ])
  }
}
