locals {
  # With no fleet:pool, fleet:purpose or fleet:expires, the instance is neither a worker nor a host.
  tags  = merge({ Name = var.name }, var.fleet.tags, { "fleet:role" = "jenkins" })
  zones = sort(setintersection(var.subnets[*].zone, var.zones))

  # A plan's role may read bundles/, and no pool's role may read this part of it.
  settings_key = "bundles/jenkins/settings.json"

  # Nothing here grows with the fleet: the pools travel in the settings.
  files = merge({ for name in fileset("${path.root}/controller", "*") : name => file("${path.root}/controller/${name}") }, {
    "controller.conf" = <<-EOT
      AWS_DEFAULT_REGION=${var.fleet.region}
      FLEET_BUCKET=${var.bucket.name}
      FLEET_SETTINGS=${local.settings_key}
      FLEET_VOLUME=${aws_ebs_volume.home.id}
    EOT
  })
  cloud_config = {
    write_files = [for name, content in local.files : { path = "/opt/fleet/${name}", content = content }]
    runcmd      = [["bash", "/opt/fleet/install.sh"]]
  }
}

# Versions, plugins and configuration. The controller reloads them as they change.
resource "aws_s3_object" "settings" {
  bucket       = var.bucket.name
  key          = local.settings_key
  content      = var.controller.settings
  content_type = "application/json"

  # Jenkins refuses a cloud whose group does not exist yet.
  depends_on = [var.groups]
}

resource "aws_ebs_volume" "home" {
  availability_zone = try(local.zones[0], "")
  type              = "gp3"
  size              = var.controller.home_gb
  encrypted         = true
  final_snapshot    = true
  tags              = local.tags

  lifecycle {
    # Another zone would mean another, empty volume; and one that was grown cannot shrink.
    ignore_changes = [availability_zone, size]

    precondition {
      condition     = length(local.zones) > 0
      error_message = "No zone of the fleet's subnets offers ${var.controller.instance_type}, which the Jenkins controller runs on. Add a subnet in another zone."
    }
  }
}

resource "aws_instance" "this" {
  ami                    = var.image
  instance_type          = var.controller.instance_type
  subnet_id              = try([for subnet in var.subnets : subnet.id if subnet.zone == aws_ebs_volume.home.availability_zone][0], null)
  vpc_security_group_ids = [var.security_group]
  iam_instance_profile   = aws_iam_instance_profile.this.name
  user_data              = "#cloud-config\n${yamlencode(local.cloud_config)}"
  tags                   = local.tags

  root_block_device {
    volume_type = "gp3"
    volume_size = var.controller.root_gb
    encrypted   = true
    tags        = merge(local.tags, { Name = "${var.name}-root" })
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  lifecycle {
    # A newer image or release of `fleet` is no reason to stop builds. Ending the instance renews it.
    ignore_changes       = [ami, user_data]
    replace_triggered_by = [aws_ebs_volume.home.id]

    precondition {
      condition     = contains(var.subnets[*].zone, aws_ebs_volume.home.availability_zone)
      error_message = "Jenkins's home is in ${aws_ebs_volume.home.availability_zone}. Keep a subnet of that zone under `network`."
    }
  }

  depends_on = [aws_iam_role_policy.boot, aws_iam_role_policy.plugin, aws_s3_object.settings]
}

resource "aws_volume_attachment" "home" {
  device_name = "/dev/sdf"
  instance_id = aws_instance.this.id
  volume_id   = aws_ebs_volume.home.id

  # So that Jenkins shuts down and unmounts its home first.
  stop_instance_before_detaching = true
}
