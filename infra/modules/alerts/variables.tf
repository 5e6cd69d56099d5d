variable "name" {
  description = "The dashboard's name, with which the names of the alarms and the topic start."
  type        = string
}

variable "fleet" {
  description = "The root's `local.fleet`."
  type        = any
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
  description = "The root's `alerts`."
  type        = any
}
