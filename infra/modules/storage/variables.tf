variable "name" {
  description = "The bucket's name."
  type        = string
}

variable "expiry_days" {
  description = "How long objects are kept, by prefix."
  type        = map(number)
  default     = { cache = 30, ended = 30, inbox = 14, "reconciler/events" = 1, runner = 60, workers = 30 }
}

variable "tags" {
  description = "Tags for the bucket."
  type        = map(string)
  default     = {}
}
