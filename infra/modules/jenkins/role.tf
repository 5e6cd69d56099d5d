resource "aws_iam_role" "this" {
  name = var.name
  tags = var.fleet.portable_tags

  permissions_boundary = var.fleet.permissions_boundary

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = var.fleet.ec2_principal } }]
  })
}

resource "aws_iam_instance_profile" "this" {
  name = var.name
  role = aws_iam_role.this.name
  tags = var.fleet.portable_tags
}

resource "aws_iam_role_policy" "plugin" {
  name   = "plugin"
  role   = aws_iam_role.this.name
  policy = var.controller.plugin_policy
}

resource "aws_iam_role_policy" "boot" {
  name = "boot"
  role = aws_iam_role.this.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Sid = "ReadSettings", Effect = "Allow", Action = "s3:GetObject", Resource = "${var.bucket.arn}/${local.settings_key}" },
      { Sid = "ReadKey", Effect = "Allow", Action = "ssm:GetParameter", Resource = "${var.fleet.arn_of.ssm}:parameter/${trimprefix(var.controller.key_parameter, "/")}" },
      var.fleet.session_manager_statement,
    ]
  })
}
