variable "name" {
  description = "The pool's name in the spec."
  type        = string
}

variable "fleet" {
  description = "The root's `local.fleet`."
  type        = any
}

variable "pool" {
  description = "Its entry in the root's `pools`, which gives the types."
  type        = any
}

variable "image" {
  description = "The image that workers start from."
  type        = object({ id = string, arch = string, windows = bool, root_device = string, root_gb = number })
}

variable "instance_zones" {
  description = "The instance types, each with the zones that offer it. On demand, each zone tries them in this order."
  type        = list(object({ type = string, zones = list(string) }))
}

variable "options" {
  description = "The pool's fields that are marked TO_TERRAFORM in provisioner/spec/models.py."
  type = object({
    reservation = list(string)
    spot        = string
    warm        = number
  })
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
