locals {
  topics = concat(
    aws_sns_topic.email[*].arn,
    [for topic in var.settings.topic[*] : startswith(topic, "arn:") ? topic : "${var.fleet.arn_of.sns}:${topic}"],
  )
}

# Not encrypted: CloudWatch cannot publish under AWS's own key for SNS, and an alarm holds no secret.
resource "aws_sns_topic" "email" {
  count = length(var.settings.emails) > 0 ? 1 : 0

  name = "${var.name}-alerts"
  tags = var.fleet.portable_tags

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "TheFleetsAlarms"
      Effect    = "Allow"
      Principal = { Service = "cloudwatch.amazonaws.com" }
      Action    = "sns:Publish"
      Resource  = "${var.fleet.arn_of.sns}:${var.name}-alerts"
      Condition = { ArnLike = { "aws:SourceArn" = "${var.fleet.arn_of.cloudwatch}:alarm:${var.name}-*" } }
    }]
  })
}

# An address gets nothing until it has confirmed. `fleet doctor` names those that have not.
resource "aws_sns_topic_subscription" "email" {
  for_each = toset(var.settings.emails)

  topic_arn = aws_sns_topic.email[0].arn
  protocol  = "email"
  endpoint  = each.key
}
