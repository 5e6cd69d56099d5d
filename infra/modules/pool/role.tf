# A job can do whatever this role can, so this policy opens nothing of another pool's or another worker's.
# WORKER_POLICY_SIZE in provisioner/permissions/checks.py keeps room for it.

resource "aws_iam_role" "worker" {
  name = var.pool.resource_name
  tags = local.portable_tags

  permissions_boundary = var.fleet.permissions_boundary

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = var.fleet.ec2_principal } }]
  })
}

resource "aws_iam_instance_profile" "worker" {
  name = var.pool.resource_name
  role = aws_iam_role.worker.name
  tags = local.portable_tags
}

resource "aws_iam_role_policy" "worker" {
  name = "worker"
  role = aws_iam_role.worker.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Sid      = "ReadBundle"
          Effect   = "Allow"
          Action   = "s3:GetObject"
          Resource = "${var.bucket.arn}/bundles/${var.pool.resource_name}/*"
        },
        {
          Sid      = "ReadRunner"
          Effect   = "Allow"
          Action   = "s3:GetObject"
          Resource = "${var.bucket.arn}/runner/*"
        },
        {
          Sid      = "UseCache"
          Effect   = "Allow"
          Action   = ["s3:GetObject", "s3:PutObject"]
          Resource = "${var.bucket.arn}/${local.cache_prefix}/*"
        },
        {
          # Without it S3 answers a cache miss with 403, which sccache takes for a fault. AWS does not say whether
          # that check has a prefix, hence IfExists, which also lets a job list every name in the bucket.
          Sid       = "TellCacheMisses"
          Effect    = "Allow"
          Action    = "s3:ListBucket"
          Resource  = var.bucket.arn
          Condition = { StringLikeIfExists = { "s3:prefix" = "${local.cache_prefix}/*" } }
        },
        {
          # aws:userid is ROLE-ID:INSTANCE-ID.
          Sid      = "Report"
          Effect   = "Allow"
          Action   = "s3:PutObject"
          Resource = "${var.bucket.arn}/workers/$${aws:userid}/*"
        },
        {
          Sid      = "ReadInbox"
          Effect   = "Allow"
          Action   = "s3:GetObject"
          Resource = "${var.bucket.arn}/inbox/$${aws:userid}/*"
        },
        var.fleet.session_manager_statement,
      ],
      [
        for bucket in var.pool.vendor_buckets : {
          Effect   = "Allow"
          Action   = "s3:GetObject"
          Resource = "arn:${var.fleet.partition}:s3:::${bucket}/*"
        }
      ],
    )
  })
}
