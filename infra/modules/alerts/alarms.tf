# provisioner/reconciler/metrics.py publishes these metrics each minute. A description is the body of its alarm's
# mail, and holds 1,024 characters.

locals {
  defaults = { statistic = "Minimum", comparison = "GreaterThanOrEqualToThreshold", threshold = 1, periods = 1, missing = "ignore", pool = null }

  of_the_fleet = {
    job-waiting = {
      metric    = "LongestWait"
      statistic = "Maximum"
      threshold = var.settings.wait_seconds
      text      = "A job has waited for a worker for ${format("%g", var.settings.wait_seconds / 60)} minutes. Its pool may be at its max or get no instances, or ${var.settings.ci_title} may not give it to the workers. Run `fleet status` to see the queue and the reason, and `fleet usage` to see whether the pool is too small."
    }
    job-unmatched = {
      metric = "UnmatchedJobs"
      text   = "A queued job asks for labels that no pool offers, so no worker will start for it. Run `fleet status` to see the job, the nearest pool and the labels that it lacks."
    }
    credential-refused = {
      metric = "RefusedCredential"
      text   = "The ${var.settings.ci_title} token or key is missing, or ${var.settings.ci_title} refuses it for some or all of the fleet's work. Those jobs get no workers. Run `fleet doctor` to see which right or secret is at fault."
    }
    reconciler-failing = {
      metric    = "FailedPass"
      statistic = "Average"
      threshold = 0.5
      periods   = 2
      text      = "Half or more of the reconciler's passes have failed for 10 minutes, so workers may not start or end. Run `fleet status` to see the errors. If it shows none, run `aws logs tail /aws/lambda/${var.function} --region ${var.fleet.region}`."
    }
    reconciler-silent = {
      metric     = "FailedPass"
      statistic  = "SampleCount"
      comparison = "LessThanThreshold"
      periods    = 2
      missing    = "breaching"
      text       = "The reconciler has reported no pass for 10 minutes. Workers may not start or end, and the other alarms cannot be raised. Run `fleet plan` to see whether its function or schedule was changed, and `aws logs tail /aws/lambda/${var.function} --region ${var.fleet.region}` to see its errors. `fleet reconcile` makes a pass from your machine."
    }
    spend = {
      metric     = "MonthSpend"
      statistic  = "Maximum"
      comparison = "GreaterThanThreshold"
      threshold  = var.settings.spend
      text       = "This month's machines have cost more than ${format("%.2f", coalesce(var.settings.spend, 0))} USD, by the fleet's own estimate. Nothing has been stopped. Run `fleet usage --month this` to see what each pool has cost."
    }
  }

  # One for each pool, so that the mail names it, and so that a second pool that stops is not hidden by the first.
  of_the_pools = {
    for pool in var.pools : "pool-stopped-${pool}" => {
      metric  = "Stopped"
      pool    = pool
      missing = "notBreaching"
      text    = "The pool ${pool} gets no new workers: their boots keep failing, its launches are suspended, or AWS has launched none for 10 minutes. Run `fleet status` to see why, and `fleet logs WORKER` for a failed boot. Once the cause is fixed, run `fleet reconcile --retry ${pool}`."
    }
  }

  alarms = merge(
    { for name, alarm in local.of_the_fleet : name => merge(local.defaults, alarm) if contains(var.settings.alarms, name) },
    { for name, alarm in local.of_the_pools : name => merge(local.defaults, alarm) if contains(var.settings.alarms, "pool-stopped") },
  )
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = local.alarms

  alarm_name        = "${var.name}-${each.key}"
  alarm_description = "Fleet ${var.fleet.name} in ${var.fleet.region}: ${each.value.text}"
  tags              = var.fleet.portable_tags

  namespace   = var.fleet.metrics_namespace
  metric_name = each.value.metric
  dimensions  = each.value.pool == null ? null : { Pool = each.value.pool }
  statistic   = each.value.statistic

  period              = 300
  evaluation_periods  = each.value.periods
  comparison_operator = each.value.comparison
  threshold           = each.value.threshold
  treat_missing_data  = each.value.missing

  # No ok_actions: every new alarm passes to OK, and would send a mail that says what has not happened.
  alarm_actions = local.topics
}
