variable "repository" {
  description = "OWNER/NAME, in GitHub's own letter case."
  type        = string

  validation {
    condition     = can(regex("^[\\w.@-]+/[\\w.@-]+$", var.repository))
    error_message = "Write OWNER/NAME, with no wildcard."
  }
}

variable "owner_id" {
  description = "The number of the repository's owner: `owner.id` in GitHub's API."
  type        = number
  default     = null
}

variable "repository_id" {
  description = "The repository's number: `id` in GitHub's API."
  type        = number
  default     = null

  validation {
    condition     = (var.repository_id == null) == (var.owner_id == null)
    error_message = "Give both owner_id and repository_id, or neither."
  }
}

variable "branch" {
  description = "The repository's default branch, which is applied and checked for drift."
  type        = string
  default     = "main"
}

variable "state_buckets" {
  description = "Buckets that specs name under `state`."
  type        = list(string)
  default     = []
}

variable "image_parameters" {
  description = "Parameters that specs name as `image: ssm:NAME`."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.image_parameters : can(regex("^[\\w./-]+$", name))])
    error_message = "Name each parameter, with no wildcard: a pull request's plan can read what is listed."
  }
}

variable "create_provider" {
  description = "False if the account already trusts GitHub's OIDC issuer: it can do so only once."
  type        = bool
  default     = true
}
