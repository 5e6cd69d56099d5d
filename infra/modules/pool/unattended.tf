# Only the reconciler lowers the size of a pool with a job queue. Without it, the group would replace each worker that
# has done its job with one that gets no order. So when its heartbeat stops, AWS itself takes the size down to `min`.
# Workers are protected from scale-in, so that ends no job, and the next pass sets the size again.

locals {
  scaled_groups = !local.has_job_queue ? {} : merge(
    { own = aws_autoscaling_group.this.name },
    { for group in aws_autoscaling_group.fallback : "on-demand" => group.name },
  )
}

# Not a simple policy, which waits while a lifecycle hook holds any instance, as that of `warm` then always does.
resource "aws_autoscaling_policy" "unattended" {
  for_each = local.scaled_groups

  name                    = "${each.value}-unattended"
  autoscaling_group_name  = each.value
  policy_type             = "StepScaling"
  adjustment_type         = "ExactCapacity"
  metric_aggregation_type = "Average"
  # A group does not scale in while an instance warms up.
  estimated_instance_warmup = 0

  # A policy stops at the `min` that is in force, whether `size` or a schedule has set it.
  step_adjustment {
    metric_interval_upper_bound = 0
    scaling_adjustment          = 0
  }
}

# An alarm repeats an Auto Scaling action each minute, so the size also follows a `min` that falls later.
resource "aws_cloudwatch_metric_alarm" "unattended" {
  for_each = aws_autoscaling_policy.unattended

  # The workflows' roles may write alarms whose names start so.
  alarm_name        = replace(each.value.name, "/^fleet_/", "fleet-")
  alarm_description = "The reconciler has not scaled the pool ${var.name} for 15 minutes, so the pool is held at its min. Run `fleet status`."
  tags              = local.portable_tags

  # A step policy needs a value, and does nothing for one that is missing.
  metric_query {
    id          = "filled"
    expression  = "FILL(beats, 0)"
    return_data = true
  }

  metric_query {
    id = "beats"

    # provisioner/reconciler/metrics.py writes it.
    metric {
      namespace   = "Fleet"
      metric_name = "Heartbeat"
      dimensions  = { Bucket = var.bucket.name }
      stat        = "Sum"
      period      = 300
    }
  }

  evaluation_periods  = 3
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  treat_missing_data  = "breaching"

  alarm_actions = [each.value.arn]
}
