locals {
  # With the account in each pattern, so that a fleet named state-x does not pass for a state bucket.
  state_buckets = [for name in concat(["fleet-state-${local.account}-*"], var.state_buckets) : "${local.arn}:s3:::${name}"]
  fleet_buckets = "${local.arn}:s3:::fleet-*-${local.account}"
  buckets       = concat(local.state_buckets, [local.fleet_buckets])

  # The pools of a Jenkins fleet have the second.
  name_patterns = ["fleet-*", "fleet_*"]
  identities    = [for pair in setproduct(["role", "instance-profile"], local.name_patterns) : "${local.arn}:iam::${local.account}:${join("/", pair)}"]

  reconcilers = [
    "${local.arn}:lambda:*:${local.account}:function:fleet-*",
    "${local.arn}:events:*:${local.account}:rule/fleet-*",
    "${local.arn}:logs:*:${local.account}:log-group:/aws/lambda/fleet-*",
  ]

  alerts = [
    "${local.arn}:cloudwatch:*:${local.account}:alarm:fleet-*",
    "${local.arn}:cloudwatch::${local.account}:dashboard/fleet-*",
    "${local.arn}:sns:*:${local.account}:fleet-*",
  ]

  images = concat(
    ["${local.arn}:ssm:*::parameter/aws/service/*"],
    [for name in var.image_parameters : "${local.arn}:ssm:*:${local.account}:parameter/${trimprefix(name, "/")}"],
  )

  # The default key lets the whole account decrypt, so only a refusal keeps a secret from a role that is given its name.
  no_secrets = {
    Effect    = "Deny"
    Action    = "kms:Decrypt"
    Resource  = "*"
    Condition = { StringLike = { "kms:ViaService" = "ssm.*" } }
  }

  reading = [
    { actions = ["cloudwatch:GetDashboard", "cloudwatch:ListTagsForResource", "sns:Get*", "sns:List*"], on = local.alerts },
    { actions = ["cloudwatch:DescribeAlarms", "sns:GetSubscriptionAttributes"], on = ["*"] },
    {
      actions = ["events:DescribeRule", "events:List*", "lambda:Get*", "lambda:List*", "logs:ListTags*"]
      on      = local.reconcilers
    },
    {
      actions = ["autoscaling:Describe*", "ec2:Describe*", "ec2:GetGroupsForCapacityReservation", "iam:ListInstanceProfiles", "iam:ListRoles", "logs:DescribeLogGroups", "pricing:GetProducts"]
      on      = ["*"]
    },
    { actions = ["ssm:GetParameter"], on = local.images },
    { actions = ["iam:Get*", "iam:List*"], on = local.identities },
    { actions = ["s3:GetBucket*", "s3:Get*Configuration", "s3:ListBucket", "s3:ListTagsForResource"], on = local.buckets },
    {
      # The state, the bundles and a long list of repositories; not the caches, the logs or what is handed to workers.
      actions = ["s3:GetObject", "s3:GetObjectTagging"]
      on      = concat(formatlist("%s/*", local.state_buckets), ["${local.fleet_buckets}/bundles/*", "${local.fleet_buckets}/reconciler/repositories.json"])
    },
  ]

  writing = [
    { actions = ["cloudwatch:*", "sns:*"], on = local.alerts },
    { actions = ["cloudwatch:PutMetricData", "sns:Unsubscribe"], on = ["*"] },
    { actions = ["events:*", "lambda:*", "logs:*"], on = local.reconcilers },
    { actions = ["autoscaling:*", "ec2:*"], on = ["*"] },
    { actions = ["s3:*"], on = concat(local.buckets, formatlist("%s/*", local.buckets)) },
    {
      actions = [
        "iam:AddRoleToInstanceProfile", "iam:CreateInstanceProfile", "iam:CreateRole", "iam:DeleteInstanceProfile",
        "iam:DeleteRole", "iam:DeleteRolePolicy", "iam:PassRole", "iam:PutRolePolicy", "iam:RemoveRoleFromInstanceProfile",
        "iam:Tag*", "iam:Untag*", "iam:UpdateAssumeRolePolicy",
        "iam:AttachRolePolicy", "iam:DetachRolePolicy", "iam:DeleteRolePermissionsBoundary", "iam:PutRolePermissionsBoundary",
      ]
      on = local.identities
    },
    {
      # An account's first group, and its first spot pool, bring these into being.
      actions = ["iam:CreateServiceLinkedRole"]
      on      = [for service in ["autoscaling", "spot"] : "${local.arn}:iam::${local.account}:role/aws-service-role/${service}.amazonaws.com/*"]
    },
  ]
}
