terraform {
  # The root holds the versions.
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
