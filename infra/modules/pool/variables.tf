variable "name" {
  description = "The pool's name in the spec."
  type        = string
}

variable "resource_name" {
  description = "The name of its group, launch template, role and instance profile."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9._-]{3,64}$", var.resource_name))
    error_message = "An IAM role's name has at most 64 letters, digits, dots, hyphens and underscores."
  }
}

variable "region" {
  description = "The AWS region."
  type        = string
}

variable "partition" {
  description = "The AWS partition, for ARNs."
  type        = string
}

variable "tags" {
  description = "Tags for EC2 and Auto Scaling resources."
  type        = map(string)
}

variable "portable_tags" {
  description = "Tags for IAM resources."
  type        = map(string)
}

variable "os" {
  description = "The workers' operating system, such as windows-2022."
  type        = string
}

variable "boot_minutes" {
  description = "How long a worker may take to become ready before the reconciler ends it."
  type        = number
}

variable "arch" {
  description = "The CPU architecture of the instance types."
  type        = string

  validation {
    condition     = contains(["x86_64", "arm64"], var.arch)
    error_message = "Use x86_64 or arm64."
  }
}

variable "image" {
  description = "The image that workers start from."
  type        = object({ id = string, arch = string, windows = bool, root_device = string, root_gb = number })
}

variable "instance_zones" {
  description = "The instance types, each with the zones that offer it. On demand, each zone tries them in this order."
  type        = list(object({ type = string, zones = list(string) }))

  validation {
    condition     = length(var.instance_zones) >= 1 && length(var.instance_zones) <= 40
    error_message = "A group takes 1 to 40 instance types."
  }
}

variable "disk_gb" {
  description = "The size of the root volume."
  type        = number
}

variable "disk_iops" {
  description = "The root volume's IOPS. Null: gp3's baseline."
  type        = number
  default     = null
}

variable "disk_throughput" {
  description = "The root volume's MiB a second. Null: gp3's baseline."
  type        = number
  default     = null
}

variable "options" {
  description = "The pool's fields that are marked TO_TERRAFORM in provisioner/spec/models.py."
  type = object({
    spot = optional(string)
    warm = optional(number, 0)
  })
  default = {}

  validation {
    condition     = can(regex("^(true|false|prefer|[1-9][0-9]?%)$", coalesce(var.options.spot, "false")))
    error_message = "spot is true, false, prefer or a share such as 70%."
  }
}

variable "spot" {
  description = "Whether the workers are spot instances, unless `options` says."
  type        = bool
}

variable "docker" {
  description = "Whether containers need the instance's credentials."
  type        = bool
}

variable "size" {
  description = "The group's limits until a schedule entry changes them."
  type        = object({ min = number, max = number })

  validation {
    condition     = var.size.min >= 0 && var.size.min <= var.size.max
    error_message = "min must lie between 0 and max."
  }
}

variable "schedule" {
  description = "Scheduled limits, by the name of their action."
  type        = map(object({ cron = string, timezone = string, min = number, max = number }))
}

variable "subnets" {
  description = "The fleet's subnets. The pool uses those whose zone offers one of its types."
  type        = list(object({ id = string, zone = string }))
}

variable "security_groups" {
  description = "The workers' security groups."
  type        = list(string)
}

variable "bucket" {
  description = "The fleet's bucket."
  type        = object({ name = string, arn = string })
}

variable "vendor_buckets" {
  description = "Buckets of AWS's that hold this pool's GPU driver."
  type        = list(string)
}

variable "bundle" {
  description = "The archive of steps and settings that workers run."
  type        = object({ path = string, sha256 = string })

  validation {
    condition     = can(regex("^[0-9a-f]{64}$", var.bundle.sha256))
    error_message = "A SHA-256 digest has 64 lower-case hexadecimal digits."
  }
}

variable "user_data_stub" {
  description = "The script that fetches the bundle, with @NAME@ tokens for where it is."
  type        = string
}

variable "summary" {
  description = "The pool as it was resolved, for the next plan to be described against."
  type        = map(string)
}

variable "protected" {
  description = "Whether scaling in must leave the workers alone, for whoever knows which are idle."
  type        = bool
}

variable "matching" {
  description = "Tags of the group, from which the reconciler matches jobs to pools."
  type        = map(string)
}
