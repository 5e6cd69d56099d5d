resource "aws_autoscaling_schedule" "this" {
  for_each = var.pool.schedule

  autoscaling_group_name = aws_autoscaling_group.this.name
  scheduled_action_name  = each.key
  recurrence             = each.value.cron
  time_zone              = each.value.timezone
  min_size               = each.value.min
  max_size               = each.value.max
  # The provider's word for "leave it alone"; its default of 0 would empty the pool.
  desired_capacity = -1
}

# A schedule rewrites the group's limits, and the next apply must not undo that. ignore_changes would
# also hide an edit of `size`, so the live limits are read, and kept only while a schedule entry
# explains them and `size` is as it was.
data "aws_autoscaling_groups" "live" {
  count = length(var.pool.schedule) > 0 ? 1 : 0

  names = [var.pool.resource_name]
}

data "aws_autoscaling_group" "live" {
  for_each = toset(flatten(data.aws_autoscaling_groups.live[*].names))

  name = each.key
}

locals {
  declared_size = "${var.pool.size.min}-${var.pool.size.max}"

  limits_in_force = [
    for group in data.aws_autoscaling_group.live : { min = group.min_size, max = group.max_size }
    if anytrue([for entry in var.pool.schedule : entry.min == group.min_size && entry.max == group.max_size])
    && anytrue([for tag in group.tag : tag.key == "fleet:size" && tag.value == local.declared_size])
  ]
  limits = concat(local.limits_in_force, [var.pool.size])[0]
}
