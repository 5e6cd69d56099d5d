variable "name" {
  description = "The dashboard's name, with which the names of the alarms and the topic start."
  type        = string
}

variable "fleet" {
  description = "The fleet's name, as its owners know it."
  type        = string
}

variable "where" {
  description = "Where the fleet is."
  type        = object({ partition = string, region = string, account = string })
}

variable "namespace" {
  description = "Where the reconciler publishes its metrics."
  type        = string
}

variable "function" {
  description = "The name of the reconciler's function."
  type        = string
}

variable "pools" {
  description = "The pools' names, in the dashboard's order."
  type        = list(string)
}

variable "settings" {
  description = "The spec's `alerts`. `alarms` names those that the fleet gets, and `topic` is a name or an ARN."
  type = object({
    emails        = list(string)
    topic         = string
    alarms        = list(string)
    spend         = number
    wait_seconds  = number
    has_job_queue = bool
    ci_title      = string
  })
}

variable "tags" {
  description = "Tags for the alarms and the topic."
  type        = map(string)
}
