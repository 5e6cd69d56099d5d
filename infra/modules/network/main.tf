locals {
  own    = var.existing == null ? 1 : 0
  vpc_id = var.existing == null ? aws_vpc.this[0].id : var.existing.vpc
  tags   = merge({ Name = var.name }, var.fleet.tags)
}

data "aws_subnet" "existing" {
  for_each = toset(var.existing == null ? [] : var.existing.subnets)

  id = each.key

  lifecycle {
    postcondition {
      condition     = self.vpc_id == var.existing.vpc
      error_message = "The subnet ${each.key} is in ${self.vpc_id}, not in ${var.existing.vpc}. Correct `network` in the spec."
    }
  }
}

# No inbound rule but Jenkins's: Session Manager's agent dials out.
resource "aws_security_group" "workers" {
  name        = var.name
  description = "Build workers"
  vpc_id      = local.vpc_id
  tags        = local.tags

  # Inline and explicit, so that a rule added by hand shows in the next plan.
  ingress = [
    for source in concat(var.ssh_from, aws_security_group.controller[*].id) : {
      description      = "Jenkins"
      protocol         = "tcp"
      from_port        = 22
      to_port          = 22
      cidr_blocks      = startswith(source, "sg-") ? [] : [source]
      security_groups  = startswith(source, "sg-") ? [source] : []
      ipv6_cidr_blocks = []
      prefix_list_ids  = []
      self             = false
    }
  ]

  egress {
    description = "Vendors, package repositories, source code and AWS"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

resource "aws_security_group" "controller" {
  count = var.controller ? 1 : 0

  name        = "${var.name}-jenkins"
  description = "Jenkins controller"
  vpc_id      = local.vpc_id
  tags        = local.tags

  # Its users come through Session Manager.
  ingress = []

  egress {
    description = "Workers, plugins, source code and AWS"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }

  # So that it is deleted only after the workers' rule that names it; AWS refuses until then.
  lifecycle {
    create_before_destroy = true
  }
}
