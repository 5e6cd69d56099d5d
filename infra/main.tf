data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

locals {
  tags          = merge(var.tags, { "fleet:name" = var.name })
  portable_tags = merge(var.portable_tags, { "fleet:name" = var.name })

  metrics_namespace = "Fleet/${var.resource_name}"
}

module "network" {
  source = "./modules/network"

  name       = var.resource_name
  region     = var.region
  existing   = var.network
  ssh_from   = var.ssh_from
  controller = var.controller != null
  tags       = local.tags
}

module "storage" {
  source = "./modules/storage"

  name = "${var.resource_name}-${data.aws_caller_identity.current.account_id}"
  tags = local.portable_tags
}

module "reconciler" {
  source = "./modules/reconciler"

  name    = "${var.resource_name}-reconciler"
  fleet   = var.name
  bucket  = module.storage.bucket
  package = "${path.module}/reconciler.zip"
  queue   = var.queue
  arn_of  = { for service in ["lambda", "ssm"] : service => "arn:${data.aws_partition.current.partition}:${service}:${var.region}:${data.aws_caller_identity.current.account_id}" }
  tags    = local.portable_tags

  metrics_namespace    = var.alerts == null ? null : local.metrics_namespace
  permissions_boundary = var.permissions_boundary
}

module "alerts" {
  source = "./modules/alerts"
  count  = var.alerts == null ? 0 : 1

  name      = var.resource_name
  fleet     = var.name
  where     = { partition = data.aws_partition.current.partition, region = var.region, account = data.aws_caller_identity.current.account_id }
  namespace = local.metrics_namespace
  pools     = keys(var.pools)
  settings  = var.alerts
  tags      = local.portable_tags

  # The alarms come after the function and go before it, so that none takes its absence for a fault.
  function = module.reconciler.function
}

module "pool" {
  source   = "./modules/pool"
  for_each = var.pools

  name          = each.key
  resource_name = each.value.resource_name
  region        = var.region
  partition     = data.aws_partition.current.partition
  tags          = merge(local.tags, each.value.tags)
  portable_tags = merge(coalesce(each.value.portable_tags, var.portable_tags), { "fleet:name" = var.name })

  os              = each.value.os
  boot_minutes    = each.value.boot_minutes
  arch            = each.value.arch
  image           = local.images[local.image_keys[each.key]]
  instance_zones  = [for type in each.value.instance_types : { type = type, zones = lookup(local.zones_by_type, type, []) }]
  disk_gb         = each.value.disk_gb
  disk_iops       = each.value.disk_iops
  disk_throughput = each.value.disk_throughput
  options         = try(var.pool_options[each.key], {})
  spot            = each.value.spot
  docker          = each.value.docker
  size            = each.value.size
  schedule        = each.value.schedule
  summary         = each.value.summary
  protected       = var.serves_ci
  matching        = each.value.matching

  account              = data.aws_caller_identity.current.account_id
  permissions          = each.value.permissions
  permissions_boundary = var.permissions_boundary

  subnets = coalescelist(
    [for id in each.value.subnets : { id = id, zone = data.aws_subnet.of_pools[id].availability_zone }],
    module.network.subnets,
  )
  security_groups = module.network.security_groups

  bucket         = module.storage.bucket
  vendor_buckets = each.value.vendor_buckets
  bundle         = { path = "${path.module}/${each.value.bundle.file}", sha256 = each.value.bundle.sha256 }
  user_data_stub = file("${path.module}/user-data/${startswith(each.value.os, "windows") ? "user-data.ps1" : "user-data.sh"}")
}

module "jenkins" {
  source = "./modules/jenkins"
  count  = var.controller == null ? 0 : 1

  name          = "${var.resource_name}-jenkins"
  region        = var.region
  tags          = local.tags
  portable_tags = local.portable_tags

  image    = local.images[var.controller.image].id
  instance = { type = var.controller.instance_type, zones = lookup(local.zones_by_type, var.controller.instance_type, []) }
  root_gb  = var.controller.root_gb
  home_gb  = var.controller.home_gb

  subnets        = module.network.subnets
  security_group = module.network.controller_security_group

  bucket        = module.storage.bucket
  key_arn       = "arn:${data.aws_partition.current.partition}:ssm:${var.region}:${data.aws_caller_identity.current.account_id}:parameter/${trimprefix(var.controller.key_parameter, "/")}"
  plugin_policy = var.controller.plugin_policy
  settings      = var.controller.settings
  groups        = [for pool in module.pool : pool.group]
  scripts       = "${path.module}/controller"

  permissions_boundary = var.permissions_boundary
}

resource "terraform_data" "summary" {
  input = var.summary

  depends_on = [module.network, module.storage]
}
