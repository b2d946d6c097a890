variable "alert_emails" {
  description = "Email addresses that receive the alerts. If empty, alerts appear only in the Cloud console."
  type        = set(string)
  default     = []
}

variable "cloud_nat" {
  description = "Whether to create a Cloud NAT gateway, which gives batches internet access. Google APIs do not need it."
  type        = bool
  default     = false

  validation {
    condition     = !var.cloud_nat || var.subnet == null
    error_message = "cloud_nat is true and subnet is ${jsonencode(var.subnet)}. Expected only one of them: configure Cloud NAT for an existing subnet outside this module."
  }
}

variable "dataset_readers" {
  description = "IAM members, such as group:ml@example.com, that can read all objects under output_uri and the write prefixes."
  type        = set(string)
  default     = []
}

# Only its own validation reads this variable.
# tflint-ignore: terraform_unused_declarations
variable "function_quota" {
  description = "The share of the region's Cloud Run quotas (MemAllocPerProjectRegion, CpuAllocPerProjectRegion) that function_sizes may use. The defaults are a new project's limits."
  type = object({
    memory_gib = optional(number, 40)
    cpu        = optional(number, 20)
  })
  default = {}

  validation {
    condition     = alltrue([for key, usage in local.max_function_usage : usage <= var.function_quota[key]])
    error_message = "At max_instances, function_sizes totals ${local.max_function_usage.memory_gib} GiB and ${local.max_function_usage.cpu} CPUs (receipts once, publishers five times). Expected at most function_quota: ${var.function_quota.memory_gib} GiB and ${var.function_quota.cpu} CPUs. Lower function_sizes, or raise the Cloud Run quotas and set function_quota."
  }
}

variable "function_sizes" {
  description = "Instance size and scaling limits: receipts for on-receipt, and publishers for each of the five other functions, any of which can publish a run."
  type = object({
    # One instance handled 862 deliveries per second in the fan-in benchmark.
    receipts = optional(object({
      memory_gib    = optional(number, 1)
      cpu           = optional(number, 1)
      concurrency   = optional(number, 500)
      max_instances = optional(number, 6)
    }), {})
    # Measured peak memory of a publication: about 500 MiB for a new dataset of 1,000,000 shards.
    publishers = optional(object({
      memory_gib    = optional(number, 4)
      cpu           = optional(number, 2)
      concurrency   = optional(number, 8)
      max_instances = optional(number, 1)
    }), {})
  })
  default = {}
}

variable "functions_dir" {
  description = "The directory of the built functions. Defaults to dist/functions in this checkout, the output of `npm run build`."
  type        = string
  default     = null
}

variable "image_readers" {
  description = "IAM members that can pull worker images, such as a worker service account in another project."
  type        = set(string)
  default     = []
}

variable "max_live_batches" {
  description = "The maximum number of concurrent batches. Further runs wait in a queue, oldest first."
  type        = number
  default     = 5

  validation {
    condition     = var.max_live_batches >= 1 && var.max_live_batches % 1 == 0
    error_message = "max_live_batches is ${var.max_live_batches}. Expected an integer of at least 1."
  }
}

variable "output_uri" {
  description = "An existing gs://bucket or gs://bucket/prefix for datasets. By default the module creates a bucket."
  type        = string
  default     = null

  validation {
    condition     = var.output_uri == null || can(regex(local.uri_pattern, var.output_uri))
    error_message = "output_uri is ${jsonencode(var.output_uri)}. Expected gs://bucket or gs://bucket/prefix, with no quote, backslash or wildcard."
  }
}

variable "policy" {
  description = "Limits on configs, and the resources that they can use in addition to the deployment's own project, region, service account, subnet, repository and buckets."
  type = object({
    projects                 = optional(list(string), [])
    regions                  = optional(list(string), [])
    service_accounts         = optional(list(string), [])
    subnets                  = optional(list(string), [])
    clusters                 = optional(list(string), [])
    image_repositories       = optional(list(string), [])
    property_secrets         = optional(list(string), [])
    model_key_secrets        = optional(list(string), [])
    read_prefixes            = optional(list(string), [])
    write_prefixes           = optional(list(string), [])
    allow_unqualified_images = optional(bool, false)
    max_executors            = optional(number, 100)
    max_ttl_hours            = optional(number, 24)
  })
  default = {}

  validation {
    condition = alltrue([
      for name in concat(var.policy.property_secrets, var.policy.model_key_secrets) :
      can(regex(local.secret_pattern, name))
    ])
    error_message = "policy.property_secrets is ${jsonencode(var.policy.property_secrets)} and policy.model_key_secrets is ${jsonencode(var.policy.model_key_secrets)}. Expected each entry to be projects/P/secrets/S or projects/P/locations/L/secrets/S, with no version."
  }

  validation {
    condition     = alltrue([for name in var.policy.subnets : can(regex(local.subnet_pattern, name))])
    error_message = "policy.subnets is ${jsonencode(var.policy.subnets)}. Expected each entry to be projects/P/regions/R/subnetworks/NAME."
  }

  validation {
    condition     = var.policy.max_executors >= 2 && var.policy.max_executors <= 2000 && var.policy.max_executors % 1 == 0
    error_message = "policy.max_executors is ${var.policy.max_executors}. Expected an integer from 2 to 2000, which are Dataproc's limits."
  }

  validation {
    condition     = var.policy.max_ttl_hours * 60 >= 10 && var.policy.max_ttl_hours <= 14 * 24
    error_message = "policy.max_ttl_hours is ${var.policy.max_ttl_hours}. Expected a number from 1/6 (10 minutes) to 336 (14 days), which are Dataproc's limits."
  }

  validation {
    condition = alltrue([
      for uri in concat(var.policy.read_prefixes, var.policy.write_prefixes) :
      can(regex(local.uri_pattern, uri))
    ])
    error_message = "policy.read_prefixes is ${jsonencode(var.policy.read_prefixes)} and policy.write_prefixes is ${jsonencode(var.policy.write_prefixes)}. Expected each entry to be gs://bucket or gs://bucket/prefix, with no quote, backslash or wildcard."
  }
}

variable "prefix" {
  description = "The prefix of every resource name, which lets one project contain several deployments."
  type        = string
  default     = "rootlast"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{2,18}[a-z0-9]$", var.prefix))
    error_message = "prefix is ${jsonencode(var.prefix)}. Expected 4 to 20 lowercase letters, digits or hyphens, starting with a letter and not ending with a hyphen."
  }
}

variable "prices" {
  description = "Dataproc prices in the region, for cost estimates and retry.max_cost_usd. The defaults are for us-central1."
  type = object({
    dcu_hour_usd         = optional(number, 0.06)
    shuffle_gb_month_usd = optional(number, 0.04)
  })
  default = {}
}

variable "project" {
  description = "The Google Cloud project ID."
  type        = string
}

variable "region" {
  description = "The region of all functions, batches and storage."
  type        = string
  default     = "us-central1"
}

variable "schedules" {
  description = "Requests to send on a cron schedule, by name. Write each request with jsonencode."
  type = map(object({
    cron      = string
    time_zone = optional(string, "Etc/UTC")
    request   = string
  }))
  default = {}

  validation {
    condition = alltrue([
      for schedule in values(var.schedules) :
      try(contains(["run", "cancel", "resume"], jsondecode(schedule.request).action), false)
    ])
    error_message = "The actions in schedules are ${jsonencode({ for name, schedule in var.schedules : name => try(jsondecode(schedule.request).action, null) })}. Expected each request to be JSON whose action is run, cancel or resume."
  }

  validation {
    condition     = !anytrue([for schedule in values(var.schedules) : can(jsondecode(schedule.request).request_id)])
    error_message = "The requests of schedules ${jsonencode([for name, schedule in var.schedules : name if can(jsondecode(schedule.request).request_id)])} have a request_id. Expected none: every message after the first would be discarded as a duplicate."
  }
}

variable "staging_uri" {
  description = "An existing gs://bucket or gs://bucket/prefix in this project for plans, code and receipts. By default the module creates a bucket."
  type        = string
  default     = null

  validation {
    condition     = var.staging_uri == null || can(regex(local.uri_pattern, var.staging_uri))
    error_message = "staging_uri is ${jsonencode(var.staging_uri)}. Expected gs://bucket or gs://bucket/prefix, with no quote, backslash or wildcard."
  }
}

variable "state_bucket" {
  description = "The name of the bucket that stores this deployment's Terraform state. cloudbuild.yaml needs access to it."
  type        = string
  default     = null
}

variable "submitters" {
  description = "IAM members that can start, cancel, resume and inspect runs."
  type        = set(string)
  default     = []
}

variable "subnet" {
  description = "An existing projects/P/regions/R/subnetworks/NAME with Private Google Access. By default the module creates a network."
  type        = string
  default     = null

  validation {
    condition     = var.subnet == null || can(regex(local.subnet_pattern, var.subnet))
    error_message = "subnet is ${jsonencode(var.subnet)}. Expected projects/P/regions/R/subnetworks/NAME."
  }
}

variable "vertex_ai" {
  description = "Whether workers can call Gemini on Vertex AI, for annotation."
  type        = bool
  default     = false
}

variable "worker_delete_prefixes" {
  description = "Write prefixes under which workers can also replace and delete objects, as Spark's df.write does. Do not publish datasets under them."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for uri in var.worker_delete_prefixes : can(regex(local.uri_pattern, uri))])
    error_message = "worker_delete_prefixes is ${jsonencode(var.worker_delete_prefixes)}. Expected each entry to be gs://bucket or gs://bucket/prefix, with no quote, backslash or wildcard."
  }
}
