locals {
  # AWS stops a warm instance without waiting for its boot, so this holds each until the reconciler lets it go.
  boot_hook = {
    name       = "fleet-boot"
    transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    seconds    = 7200
    # The hook also holds workers that have been given a job. A reconciler that is down must not end those.
    result = "CONTINUE"
  }
}

# A new group starts with this hook. This resource takes it over, and adds it to a group that exists.
resource "aws_autoscaling_lifecycle_hook" "boot" {
  count = var.options.warm > 0 ? 1 : 0

  autoscaling_group_name = aws_autoscaling_group.this.name
  name                   = local.boot_hook.name
  lifecycle_transition   = local.boot_hook.transition
  heartbeat_timeout      = local.boot_hook.seconds
  default_result         = local.boot_hook.result
}
