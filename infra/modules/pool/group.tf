locals {
  tags          = merge({ Name = var.pool.resource_name }, var.fleet.tags, var.pool.tags, { "fleet:pool" = var.name })
  portable_tags = merge(coalesce(var.pool.portable_tags, var.fleet.portable_tags), { "fleet:name" = var.fleet.name, "fleet:pool" = var.name })

  offered = [for offer in var.instance_zones : offer if length(setintersection(offer.zones, var.subnets[*].zone)) > 0]
  zones   = flatten(local.offered[*].zones)

  subnet_ids = [for subnet in var.subnets : subnet.id if contains(local.zones, subnet.zone)]

  spot_percent = tonumber(lookup({ "true" = "100", "prefer" = "100", "false" = "0" }, var.options.spot, trimsuffix(var.options.spot, "%")))

  reservation_is_group = anytrue([for target in var.options.reservation : startswith(target, "arn:")])

  has_job_queue = contains(keys(var.pool.matching), "fleet:labels")

  # A group takes 50 tags.
  group_tags = merge(local.base_group_tags, {
    for key in ["fleet:image"] : key => var.image.id if local.has_job_queue && length(keys(local.base_group_tags)) < 50
  })

  # `fleet` and the reconciler read these from the group, and so need no Terraform.
  base_group_tags = merge(local.worker_tags, var.pool.matching, {
    "fleet:boot-minutes" = var.pool.boot_minutes
    "fleet:reports"      = "${var.bucket.name}/workers/${aws_iam_role.worker.unique_id}"
    "fleet:size"         = local.declared_size
  })
}

resource "aws_autoscaling_group" "this" {
  name                = var.pool.resource_name
  vpc_zone_identifier = local.subnet_ids

  # No desired_capacity: it belongs to whoever scales the pool.
  min_size = local.limits.min
  max_size = local.limits.max

  # Only the reconciler or the CI system knows which workers are idle.
  protect_from_scale_in = var.fleet.serves_ci

  # Rebalancing would end a worker in the middle of a build.
  suspended_processes = ["AZRebalance"]

  # A missing quota or a zone without capacity must not hang an apply; `fleet status` names it.
  wait_for_capacity_timeout = "0"
  force_delete              = true

  # It is there without a reservation too, so that removing one takes it off the group.
  capacity_reservation_specification {
    capacity_reservation_preference = length(var.options.reservation) > 0 ? "capacity-reservations-first" : "default"

    dynamic "capacity_reservation_target" {
      for_each = length(var.options.reservation) > 0 ? [var.options.reservation] : []
      iterator = targets

      content {
        capacity_reservation_ids                 = local.reservation_is_group ? null : targets.value
        capacity_reservation_resource_group_arns = local.reservation_is_group ? targets.value : null
      }
    }
  }

  mixed_instances_policy {
    # Auto Scaling picks a zone first, so the types' order holds within a zone. Spot goes by price and capacity.
    instances_distribution {
      on_demand_allocation_strategy            = "prioritized"
      on_demand_base_capacity                  = 0
      on_demand_percentage_above_base_capacity = 100 - local.spot_percent
      spot_allocation_strategy                 = "price-capacity-optimized"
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

  dynamic "warm_pool" {
    for_each = var.options.warm > 0 ? [var.options.warm] : []

    content {
      pool_state = "Stopped"
      # AWS keeps the larger of min_size and this less the group's size. The provider would leave out a 0.
      min_size                    = warm_pool.value
      max_group_prepared_capacity = warm_pool.value
    }
  }

  dynamic "initial_lifecycle_hook" {
    for_each = var.options.warm > 0 ? [local.boot_hook] : []
    iterator = hook

    content {
      name                 = hook.value.name
      lifecycle_transition = hook.value.transition
      heartbeat_timeout    = hook.value.seconds
      default_result       = hook.value.result
    }
  }

  dynamic "tag" {
    for_each = local.group_tags

    content {
      key   = tag.key
      value = tag.value
      # Instances get theirs from the launch template.
      propagate_at_launch = false
    }
  }

  lifecycle {
    # The reconciler suspends Launch in a pool whose boots keep failing. Other initial hooks would replace the group.
    ignore_changes = [suspended_processes, initial_lifecycle_hook]

    precondition {
      condition     = length(local.offered) > 0
      error_message = "No zone of the fleet's subnets in ${var.fleet.region} offers ${join(" or ", var.instance_zones[*].type)}. Add another type to the pool ${var.name}, or use another region."
    }
  }

  depends_on = [aws_iam_role_policy.worker, aws_iam_role_policy.permissions, aws_iam_role_policy_attachment.permissions]
}

# Written last, so that after a failed apply it still says what the group launches.
resource "terraform_data" "summary" {
  input = merge(var.pool.summary, { ami = var.image.id })

  depends_on = [
    aws_autoscaling_group.this,
    aws_autoscaling_group.fallback,
    aws_autoscaling_lifecycle_hook.boot,
    aws_autoscaling_schedule.this,
  ]
}
