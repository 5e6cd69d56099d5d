variable "name" {
  description = "The name of the function, its role and its schedule."
  type        = string
}

variable "fleet" {
  description = "The fleet's name, as its resources are tagged."
  type        = string
}

variable "bucket" {
  description = "The fleet's bucket."
  type        = object({ name = string, arn = string })
}

variable "package" {
  description = "The path of the function's zip."
  type        = string
}

variable "tags" {
  description = "Tags for every resource."
  type        = map(string)
}

variable "arn_of" {
  description = "How this account's ARNs start in this region, for lambda and ssm."
  type        = map(string)
}

variable "github" {
  description = "Whose jobs it starts workers for. Null: none."
  type = object({
    repos                    = list(string)
    org                      = string
    api_url                  = string
    token_parameter          = optional(string)
    app_id                   = optional(number)
    app_key_parameter        = optional(string)
    runner_group             = optional(string)
    webhook_secret_parameter = string
  })

  validation {
    condition = var.github == null ? true : (
      (var.github.token_parameter == null) != (var.github.app_id == null) &&
      (var.github.app_id == null) == (var.github.app_key_parameter == null)
    )
    error_message = "Give either token_parameter, or both app_id and app_key_parameter."
  }
}

variable "queue" {
  description = "In place of `github`, another CI system's job queue: its settings as JSON, and the secrets that they name."
  type = object({
    system                   = optional(string)
    settings                 = optional(string, "{}")
    parameters               = optional(list(string), [])
    webhook_secret_parameter = optional(string)
  })
  default = null

  validation {
    condition     = var.queue == null || can(regex("^[a-z]+$", var.queue.system))
    error_message = "Name the system in lower-case letters, as its key under `ci` in the spec."
  }
}
