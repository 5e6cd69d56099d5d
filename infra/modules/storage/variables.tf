variable "name" {
  description = "The bucket's name."
  type        = string
}

variable "tags" {
  description = "Tags for the bucket."
  type        = map(string)
}
