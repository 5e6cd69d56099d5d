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

variable "queue" {
  description = "The root's variable of this name."
  type        = object({ system = string, settings = string, parameters = list(string), has_webhook = bool, repositories = list(string) })
}
