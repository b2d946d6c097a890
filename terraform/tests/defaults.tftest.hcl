mock_provider "google" {
  source = "./tests/mocks"
}

variables {
  project = "acme"
  # Any directory works, because nothing is deployed.
  functions_dir = "tests/mocks"
}

# Uses `plan`, to check that every for_each key is known before any resource exists.
run "default_policy_allows_only_own_resources" {
  command = plan

  assert {
    condition = jsonencode(output.deployment.policy) == jsonencode({
      projects                 = ["acme"]
      regions                  = ["us-central1"]
      service_accounts         = ["rootlast-worker@acme.iam.gserviceaccount.com"]
      subnets                  = ["projects/acme/regions/us-central1/subnetworks/rootlast"]
      clusters                 = []
      image_repositories       = ["us-central1-docker.pkg.dev/acme/rootlast"]
      secrets                  = []
      read_prefixes            = ["gs://acme-rootlast-configs", "gs://acme-rootlast-datasets"]
      write_prefixes           = ["gs://acme-rootlast-datasets"]
      allow_unqualified_images = false
      max_executors            = 100
      max_ttl_s                = 86400
    })
    error_message = "The default policy must allow only resources that the module creates."
  }
}

run "events_are_delivered_and_retained" {
  assert {
    condition = alltrue([
      for name, subscription in google_pubsub_subscription.push : alltrue([
        subscription.name == "rootlast-${local.topology.functions[name].topic}",
        subscription.topic == google_pubsub_topic.this[local.topology.functions[name].topic].id,
        subscription.push_config[0].push_endpoint == local.deployed_functions[name].service_config[0].uri,
        subscription.push_config[0].oidc_token[0].service_account_email == "rootlast-invoker@acme.iam.gserviceaccount.com",
        subscription.ack_deadline_seconds >= local.deployed_functions[name].service_config[0].timeout_seconds,
        subscription.expiration_policy[0].ttl == "",
        length(subscription.retry_policy) == 1,
        subscription.dead_letter_policy[0].dead_letter_topic == google_pubsub_subscription.dead_letters.topic,
      ])
    ]) && keys(google_pubsub_subscription.push) == keys(local.topology.functions)
    error_message = "Every function must have an authenticated push subscription with retries, no expiration and a dead-letter topic."
  }

  assert {
    condition     = google_workload_identity_service_agent.this["pubsub"].parent == "projects/1234/locations/global/serviceProducers/pubsub.googleapis.com"
    error_message = "The module must create the Pub/Sub service agent, which a new project does not have."
  }

  assert {
    condition     = google_storage_notification.this["on-receipt"].object_name_prefix == "receipts/"
    error_message = "Staged plans and code must not trigger on-receipt."
  }

  assert {
    condition = alltrue([
      for function in local.deployed_functions : alltrue([
        function.build_config[0].runtime == "nodejs26",
        function.service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY",
        function.service_config[0].environment_variables.ROOTLAST_DEPLOYMENT_JSON == jsonencode(output.deployment),
      ])
    ])
    error_message = "Functions must run on nodejs26, allow only internal ingress, and receive the deployment output."
  }

  assert {
    condition     = toset([for grant in google_cloud_run_v2_service_iam_member.invoker : grant.member]) == toset([local.members.invoker])
    error_message = "Only the invoker may call a function."
  }

  assert {
    condition     = google_compute_subnetwork.this[0].private_ip_google_access && length(google_compute_router_nat.this) == 0
    error_message = "Batches must have access to Google APIs and none to the internet."
  }
}

run "accounts_have_least_privilege" {
  assert {
    condition = toset([
      for grant in google_storage_bucket_iam_member.this : "${grant.role} ${grant.bucket}" if grant.member == local.members.worker
      ]) == toset([
      "roles/storage.objectViewer acme-rootlast-configs",
      "roles/storage.objectViewer acme-rootlast-datasets",
      "roles/storage.objectCreator acme-rootlast-datasets",
      "roles/storage.objectViewer acme-rootlast-staging",
      "roles/storage.objectCreator acme-rootlast-staging",
      "roles/storage.objectUser acme-rootlast-dataproc",
      "roles/storage.objectAdmin acme-rootlast-dataproc",
      "roles/storage.legacyBucketReader acme-rootlast-configs",
      "roles/storage.legacyBucketReader acme-rootlast-dataproc",
      "roles/storage.legacyBucketReader acme-rootlast-datasets",
      "roles/storage.legacyBucketReader acme-rootlast-staging",
    ])
    error_message = "The worker must only add objects to datasets and staging, and must not write configs or image records."
  }

  assert {
    condition     = !anytrue([for name in google_project_iam_custom_role.this["worker"].permissions : startswith(name, "storage.")])
    error_message = "The worker's project-wide role must have no storage.* permission."
  }

  assert {
    condition = toset([
      for grant in google_project_iam_member.this : grant.role if grant.member == local.members.worker && length(grant.condition) == 0
    ]) == toset(["projects/acme/roles/rootlast_worker", "roles/serviceusage.serviceUsageConsumer"])
    error_message = "The worker's only unconditional project roles must be its custom role and the one for image streaming."
  }

  assert {
    condition = toset([
      for grant in google_storage_bucket_iam_member.this : grant.bucket
      if grant.member == local.members.control && grant.role == "roles/storage.objectUser" && length(grant.condition) == 0
    ]) == toset(["acme-rootlast-staging"])
    error_message = "The control plane must not be able to replace a root or a config."
  }

  assert {
    condition     = toset([for grant in google_storage_bucket_iam_member.this : grant.role if grant.member == local.members.build]) == toset(["roles/storage.objectViewer"])
    error_message = "The account that installs users' requirements must not be able to qualify an image."
  }
}

run "destroy_keeps_datasets" {
  assert {
    condition     = google_storage_bucket.this["datasets"].deletion_policy == "ABANDON" && !google_storage_bucket.this["datasets"].force_destroy
    error_message = "`terraform destroy` must keep the datasets bucket."
  }
}

run "dataproc_has_its_documented_permissions" {
  assert {
    condition     = contains(google_project_iam_custom_role.this["worker"].permissions, "dataprocrm.nodePools.update")
    error_message = "Runtime 3.0 rejects a worker without dataprocrm.nodePools.update."
  }

  assert {
    condition     = length(setsubtract(["compute.networks.get", "compute.networks.list"], google_project_iam_custom_role.this["control"].permissions)) == 0
    error_message = "The account that submits batches must have compute.networks.get and compute.networks.list."
  }

  assert {
    condition = [
      for grant in google_project_iam_member.this : grant.condition[0].expression
      if grant.member == local.members.worker && grant.role == "roles/storage.objectAdmin"
    ] == ["resource.name.startsWith('projects/_/buckets/dataproc-temp-')"]
    error_message = "The worker's project-level objectAdmin role must apply only to Dataproc's temp buckets."
  }

  assert {
    condition = alltrue([
      endswith(google_workload_identity_service_agent.this["dataprocrm"].parent, "/dataprocrm.googleapis.com"),
      google_project_iam_member.dataproc_node_agent.role == "roles/dataprocrm.nodeServiceAgent",
      google_artifact_registry_repository_iam_member.dataproc_node_agent.member == "serviceAccount:service-1234@gcp-sa-dataprocrmnode.iam.gserviceaccount.com",
      google_artifact_registry_repository_iam_member.dataproc_node_agent.repository == "rootlast",
    ])
    error_message = "The node agent of runtime 3.0 must exist, have its role, and be able to pull worker images."
  }

  assert {
    condition     = contains(keys(google_project_service.this), "containerfilesystem.googleapis.com")
    error_message = "Image streaming needs containerfilesystem.googleapis.com."
  }
}

run "only_temporary_buckets_disable_soft_delete" {
  assert {
    condition = [
      for kind, bucket in google_storage_bucket.this : kind
      if try(bucket.soft_delete_policy[0].retention_duration_seconds, null) == 0
    ] == ["dataproc", "staging"]
    error_message = "Soft delete must be disabled on the dataproc and staging buckets, and on no other."
  }
}

run "functions_fit_the_quotas_of_a_new_project" {
  assert {
    condition = sum([
      for function in local.deployed_functions :
      tonumber(trimsuffix(function.service_config[0].available_memory, "Gi")) * function.service_config[0].max_instance_count
    ]) == 26
    error_message = "At max_instances the functions must total 26 GiB, as docs/deploy.md states."
  }
}
