mock_provider "google" {
  source = "./tests/mocks"
}

variables {
  project = "acme"
  # Any directory works, because nothing is deployed.
  functions_dir = "tests/mocks"
}

run "cloud_nat_creates_a_gateway" {
  command = plan

  variables {
    cloud_nat = true
  }

  assert {
    condition     = length(google_compute_router_nat.this) == 1
    error_message = "cloud_nat must create one gateway."
  }
}

run "rejects_invalid_values" {
  command = plan

  variables {
    max_live_batches       = 0
    output_uri             = "my-bucket"
    policy                 = { property_secrets = ["projects/acme/secrets/otel/versions/1"] }
    prefix                 = "Team_A"
    schedules              = { nightly = { cron = "0 2 * * *", request = "{\"action\":\"run\",\"request_id\":\"a\"}" } }
    subnet                 = "spark"
    worker_delete_prefixes = ["gs://bucket/it's"]
  }

  expect_failures = [
    var.max_live_batches,
    var.output_uri,
    var.policy,
    var.prefix,
    var.schedules,
    var.subnet,
    var.worker_delete_prefixes,
  ]
}

# Each function fits the quota alone, and their sum is 46 GiB.
run "rejects_total_memory_above_the_quota" {
  command = plan

  variables {
    function_sizes = { publishers = { memory_gib = 8 } }
  }

  expect_failures = [var.function_quota]
}

run "rejects_total_cpu_above_the_quota" {
  command = plan

  variables {
    function_sizes = { receipts = { max_instances = 11 } }
  }

  expect_failures = [var.function_quota]
}

run "accepts_larger_functions_with_a_higher_quota" {
  command = plan

  variables {
    function_quota = { memory_gib = 46 }
    function_sizes = { publishers = { memory_gib = 8 } }
  }

  assert {
    condition     = google_cloudfunctions2_function.first["sweep"].service_config[0].available_memory == "8Gi"
    error_message = "function_sizes must set the memory of the functions."
  }
}
