locals {
  # A function's variables hold 4 KB, in which the settings' quotes are escaped once more.
  # Every list that the first release took stays below this.
  has_long_list = var.github == null ? false : length(jsonencode(jsonencode(var.github.repos))) > 2700

  # The first release refuses keys that it does not know, so later ones appear only if they are set.
  first_release_keys = ["repos", "org", "api_url", "token_parameter", "webhook_secret_parameter"]
  github_settings = var.github == null ? null : jsonencode(merge(
    { for key, value in var.github : key => value if value != null || contains(local.first_release_keys, key) },
    # By way of the object, so that the function is told of it only once it is there.
    [for key in aws_s3_object.repositories[*].key : { repos = [], repos_in_bucket = true }]...
  ))

  queue = var.github == null ? var.queue : {
    system                   = "github"
    settings                 = local.github_settings
    parameters               = compact([var.github.token_parameter, var.github.app_key_parameter])
    webhook_secret_parameter = var.github.webhook_secret_parameter
  }

  has_webhook = try(local.queue.webhook_secret_parameter, null) != null
  parameters  = local.queue == null ? [] : compact(concat(local.queue.parameters, [local.queue.webhook_secret_parameter]))

  # The first release's `fleet reconcile` needs FLEET_GITHUB, also in a fleet without GitHub.
  queue_variables = merge({ FLEET_GITHUB = "null" }, { for queue in local.queue[*] : "FLEET_${upper(queue.system)}" => queue.settings })
}

resource "aws_s3_object" "repositories" {
  count = local.has_long_list ? 1 : 0

  bucket       = var.bucket.name
  key          = "reconciler/repositories.json"
  content      = jsonencode(var.github.repos)
  content_type = "application/json"

  # When the list gets short again, it stays until the function no longer reads it.
  lifecycle {
    create_before_destroy = true
  }
}

moved {
  from = aws_iam_role_policy.github
  to   = aws_iam_role_policy.queue
}

# Terraform never reads these parameters, so their values are in no plan and no state.
resource "aws_iam_role_policy" "queue" {
  count = local.queue == null ? 0 : 1

  name = local.queue.system
  role = aws_iam_role.this.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect   = "Allow"
        Action   = "ssm:GetParameter"
        Resource = [for name in local.parameters : "${var.arn_of.ssm}:parameter/${trimprefix(name, "/")}"]
      },
      # GitHub waits 10 s for an answer, so a webhook hands the pass to a second invocation.
      { Effect = "Allow", Action = "lambda:InvokeFunction", Resource = "${var.arn_of.lambda}:function:${var.name}" },
    ]
  })
}

# Open to all, because a CI system cannot sign for IAM. The function checks that system's own signature.
# The provider adds both permissions that a public URL needs: InvokeFunctionUrl, and InvokeFunction through it.
resource "aws_lambda_function_url" "webhook" {
  count = local.has_webhook ? 1 : 0

  function_name      = aws_lambda_function.this.function_name
  authorization_type = "NONE"

  # Both change the function's policy, which Lambda allows to one caller at a time.
  depends_on = [aws_lambda_permission.each_minute]

  lifecycle {
    replace_triggered_by = [aws_lambda_function.this.id]
  }
}
