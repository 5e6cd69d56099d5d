resource "aws_iam_role" "this" {
  name = var.name
  tags = var.fleet.portable_tags

  permissions_boundary = var.fleet.permissions_boundary

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "this" {
  name = "reconciler"
  role = aws_iam_role.this.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect = "Allow"
        Action = [
          "autoscaling:DescribeAutoScalingGroups",
          "autoscaling:DescribeScalingActivities",
          "autoscaling:DescribeWarmPool",
          "ec2:DescribeCapacityReservations",
          "ec2:DescribeInstances",
          "ec2:DescribeLaunchTemplateVersions",
          "ec2:GetGroupsForCapacityReservation",
        ]
        Resource = "*"
      },
      {
        Effect = "Allow"
        Action = [
          "autoscaling:CompleteLifecycleAction",
          "autoscaling:LaunchInstances",
          "autoscaling:RecordLifecycleActionHeartbeat",
          "autoscaling:ResumeProcesses",
          "autoscaling:SetDesiredCapacity",
          "autoscaling:SuspendProcesses",
          "autoscaling:TerminateInstanceInAutoScalingGroup",
          "ec2:GetConsoleOutput",
        ]
        Resource  = "*"
        Condition = { StringEquals = { "aws:ResourceTag/fleet:name" = var.fleet.name } }
      },
      # The prices in the usage records.
      { Effect = "Allow", Action = ["ec2:DescribeSpotPriceHistory", "ec2:DescribeVolumes", "pricing:GetProducts"], Resource = "*" },
      # LaunchInstances asks for it. Without ec2:RunInstances and iam:PassRole, it launches nothing by itself.
      { Effect = "Allow", Action = "ec2:CreateFleet", Resource = "*" },
      {
        # Hosts, builders and warm workers. A CI system's own server belongs to no pool.
        Effect   = "Allow"
        Action   = "ec2:TerminateInstances"
        Resource = "*"
        Condition = {
          StringEquals = { "aws:ResourceTag/fleet:name" = var.fleet.name }
          Null         = { "aws:ResourceTag/fleet:pool" = "false" }
        }
      },
      {
        # A stop names no tag, and so passes the last condition.
        Effect   = "Allow"
        Action   = ["ec2:CreateTags", "ec2:StopInstances"]
        Resource = "*"
        Condition = {
          StringEquals                = { "aws:ResourceTag/fleet:name" = var.fleet.name, "aws:ResourceTag/fleet:purpose" = "host" }
          "ForAllValues:StringEquals" = { "aws:TagKeys" = ["fleet:expires", "fleet:stopped"] }
        }
      },
      { Effect = "Allow", Action = "sts:AssumeRole", Resource = aws_iam_role.cache.arn },
      # ListBucket makes a missing report a 404.
      { Effect = "Allow", Action = "s3:ListBucket", Resource = var.bucket.arn },
      { Effect = "Allow", Action = "s3:GetObject", Resource = formatlist("${var.bucket.arn}/%s/*", ["workers", "reconciler", "runner", "starts"]) },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "${var.bucket.arn}/bundles/offers.json" },
      { Effect = "Allow", Action = "s3:PutObject", Resource = formatlist("${var.bucket.arn}/%s/*", ["inbox", "reconciler", "runner", "ended"]) },
      { Effect = "Allow", Action = "s3:DeleteObject", Resource = formatlist("${var.bucket.arn}/reconciler/%s", ["events/*", "supplement.json"]) },
      {
        Effect   = "Allow"
        Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
        Resource = "${aws_cloudwatch_log_group.this.arn}:*"
      },
    ]
  })
}
