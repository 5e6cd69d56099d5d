locals {
  metrics_variables = { for namespace in var.fleet.metrics_namespace[*] : "FLEET_METRICS" => namespace }
}

# PutMetricData takes no resource, so the namespace is what keeps one fleet from another's alarms.
resource "aws_iam_role_policy" "metrics" {
  count = var.fleet.metrics_namespace == null ? 0 : 1

  name = "metrics"
  role = aws_iam_role.this.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "cloudwatch:PutMetricData"
      Resource  = "*"
      Condition = { StringEquals = { "cloudwatch:namespace" = var.fleet.metrics_namespace } }
    }]
  })
}
