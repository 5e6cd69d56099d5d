# `spot: prefer`. A group never falls back from spot by itself, and a change of its share makes AWS replace
# running instances. So the reconciler launches into this second group while the pool's own finds no capacity.
resource "aws_autoscaling_group" "fallback" {
  count = var.options.spot == "prefer" ? 1 : 0

  name                = "${var.pool.resource_name}-on-demand"
  vpc_zone_identifier = local.subnet_ids

  # The reconciler keeps the two groups together within the limits that are in force.
  min_size = 0
  max_size = max(var.pool.size.max, values(var.pool.schedule)[*].max...)

  protect_from_scale_in     = var.fleet.serves_ci
  suspended_processes       = ["AZRebalance"]
  wait_for_capacity_timeout = "0"
  force_delete              = true

  mixed_instances_policy {
    instances_distribution {
      on_demand_allocation_strategy            = "prioritized"
      on_demand_base_capacity                  = 0
      on_demand_percentage_above_base_capacity = 100
    }

    launch_template {
      launch_template_specification {
        launch_template_id = aws_launch_template.this.id
        version            = aws_launch_template.this.latest_version
      }

      dynamic "override" {
        for_each = local.offered

        content {
          instance_type = override.value.type
        }
      }
    }
  }

  dynamic "tag" {
    # Without fleet:reports, which marks a pool's own group.
    for_each = merge(local.tags, local.headroom_tag, { "fleet:fallback-for" = aws_autoscaling_group.this.name })

    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = false
    }
  }

  lifecycle {
    ignore_changes = [suspended_processes]
  }
}

# A schedule or an apply that raises `min` has the spot group launch at once, so the reconciler must leave room beforehand.
locals {
  headrooms    = [for size in concat([var.pool.size], values(var.pool.schedule)) : size.max - size.min if size.min > 0]
  headroom_tag = length(local.headrooms) > 0 ? { "fleet:headroom" = min(local.headrooms...) } : {}
}
