# `fleet render` writes these as fleet.auto.tfvars.json, where Terraform reads every string as plain text.

variable "name" {
  description = "The fleet's name."
  type        = string
}

variable "resource_name" {
  description = "The fleet's name as AWS resources carry it. A bucket's name adds the account to it."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9-]{2,49}$", var.resource_name))
    error_message = "Use 3 to 50 lower-case letters, digits and hyphens."
  }
}

variable "region" {
  description = "The AWS region."
  type        = string
}

variable "account" {
  description = "If set, any other AWS account is refused."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for EC2 and Auto Scaling resources, which take any text."
  type        = map(string)
  default     = {}
}

variable "portable_tags" {
  description = "Those of the tags that IAM and S3 take too."
  type        = map(string)
  default     = {}
}

variable "network" {
  description = "An existing VPC. Null creates one."
  type = object({
    vpc             = string
    subnets         = list(string)
    security_groups = optional(list(string), [])
  })
  default = null
}

variable "permissions_boundary" {
  description = "The ARN of the managed policy that bounds every role of the fleet."
  type        = string
  default     = null
}

variable "pools" {
  description = "The pools by name. `image` is an AMI id, an SSM parameter that holds one or, with `image_owner`, a pattern for its name."
  type = map(object({
    resource_name   = string
    os              = string
    boot_minutes    = number
    arch            = string
    image           = string
    instance_types  = list(string)
    disk_gb         = number
    spot            = optional(bool, false)
    docker          = optional(bool, false)
    size            = object({ min = number, max = number })
    schedule        = optional(map(object({ cron = string, timezone = string, min = number, max = number })), {})
    bundle          = object({ file = string, sha256 = string })
    vendor_buckets  = optional(list(string), [])
    matching        = optional(map(string), {})
    summary         = optional(map(string), {})
    image_owner     = optional(string)
    disk_iops       = optional(number)
    disk_throughput = optional(number)
    subnets         = optional(list(string), [])
    tags            = optional(map(string), {})
    portable_tags   = optional(map(string))
    permissions     = optional(object({ grants = optional(string), statements = optional(string), policies = optional(list(string)) }))
  }))
}

variable "pool_options" {
  description = "By pool, the spec's fields that reach the pool module as they are. Its variable `options` gives their types."
  type        = any
  default     = {}
}

variable "summary" {
  description = "The fleet's settings in its own terms, for the next plan to be described against."
  type        = map(string)
  default     = {}
}

variable "serves_ci" {
  description = "Whether workers take jobs, and so must not be ended by scaling in."
  type        = bool
  default     = false
}

variable "ssh_from" {
  description = "Networks and security groups that may reach the workers' port 22."
  type        = list(string)
  default     = []
}

variable "queue" {
  description = "The job queue that the reconciler starts workers for. Secrets are named, never given."
  type = object({
    system       = string # its key under `ci` in the spec
    settings     = string # JSON
    parameters   = list(string)
    has_webhook  = optional(bool, false)
    repositories = optional(list(string)) # a list too long for the settings, to be kept in the bucket
  })
  default = null
}

variable "controller" {
  description = "The fleet's own Jenkins. Its private key is named, never given."
  type = object({
    image         = string
    instance_type = string
    root_gb       = number
    home_gb       = number
    key_parameter = string
    plugin_policy = string
    settings      = string
  })
  default = null
}

variable "alerts" {
  description = "Where alarms go, and which there are. Null: no metrics, alarms or dashboard."
  type = object({
    emails        = optional(list(string), [])
    topic         = optional(string)
    alarms        = optional(list(string), ["pool-stopped", "reconciler-failing", "reconciler-silent"])
    spend         = optional(number)
    wait_seconds  = optional(number, 1800)
    has_job_queue = optional(bool, false)
    ci_title      = optional(string, "CI")
  })
  default = null
}
