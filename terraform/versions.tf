terraform {
  required_version = ">= 1.11"

  required_providers {
    archive = {
      source  = "hashicorp/archive"
      version = "~> 2.8"
    }
    # deletion_policy on a bucket, which makes `terraform destroy` keep datasets, needs 7.33.
    google = {
      source  = "hashicorp/google"
      version = ">= 7.33, < 9"
    }
  }
}
