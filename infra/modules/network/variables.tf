variable "name" {
  description = "The name of the VPC and of the security group."
  type        = string
}

variable "fleet" {
  description = "The root's `local.fleet`."
  type        = any
}

variable "existing" {
  description = "The root's `network`: a VPC to use. Null creates one."
  type        = any
}

variable "ssh_from" {
  description = "Networks and security groups that may reach the workers' port 22."
  type        = list(string)
}

variable "controller" {
  description = "Whether the fleet has its own Jenkins, which gets a security group that may reach that port too."
  type        = bool
}
