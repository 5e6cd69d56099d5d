# What the spec lets this pool's jobs do. No resource here is exclusive, so a policy that was added by hand stays.
# IAM takes each of these calls twice, so an apply that was cut short has nothing to import.

locals {
  # `grants` and `statements` are JSON lists of IAM statements.
  job_statements = concat(
    jsondecode(replace(var.pool.permissions.grants, "<account-id>", var.fleet.account)),
    jsondecode(var.pool.permissions.statements),
  )
}

resource "aws_iam_role_policy" "permissions" {
  count = length(local.job_statements) > 0 ? 1 : 0

  name   = "fleet-permissions"
  role   = aws_iam_role.worker.name
  policy = jsonencode({ Version = "2012-10-17", Statement = local.job_statements })
}

resource "aws_iam_role_policy_attachment" "permissions" {
  for_each = toset(var.pool.permissions.policies)

  role       = aws_iam_role.worker.name
  policy_arn = each.key
}
