variable "name" {
  description = "The name of the instance, its volume and its role."
  type        = string
}

variable "fleet" {
  description = "The root's `local.fleet`."
  type        = any
}

variable "controller" {
  description = "The root's variable of this name."
  type        = any
}

variable "image" {
  description = "The Ubuntu image that a new controller starts from."
  type        = string
}

variable "zones" {
  description = "The zones that offer the instance's type."
  type        = list(string)
}

variable "subnets" {
  description = "The fleet's subnets."
  type        = list(object({ id = string, zone = string }))
}

variable "security_group" {
  description = "The controller's security group."
  type        = string
}

variable "bucket" {
  description = "The fleet's bucket."
  type        = object({ name = string, arn = string })
}

variable "groups" {
  description = "The groups that the settings name."
  type        = list(string)
}
