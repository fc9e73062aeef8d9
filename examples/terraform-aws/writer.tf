# The role that the workflow assumes. An account has one OIDC provider for GitHub, which must exist.
data "aws_iam_openid_connect_provider" "github" {
  url = "https://token.actions.githubusercontent.com"
}

data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRoleWithWebIdentity"]

    principals {
      type        = "Federated"
      identifiers = [data.aws_iam_openid_connect_provider.github.arn]
    }

    condition {
      test     = "StringEquals"
      variable = "token.actions.githubusercontent.com:aud"
      values   = ["sts.amazonaws.com"]
    }

    condition {
      test     = "StringEquals"
      variable = "token.actions.githubusercontent.com:sub"
      values   = [var.github_subject]
    }
  }
}

resource "aws_iam_role" "writer" {
  name                 = "${var.bucket}-writer"
  assume_role_policy   = data.aws_iam_policy_document.trust.json
  max_session_duration = 21600 # the longest job of a first sync
}

data "aws_iam_policy_document" "writer" {
  statement {
    actions   = ["s3:ListBucket"]
    resources = [aws_s3_bucket.mirror.arn]
  }

  statement {
    actions   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
    resources = ["${aws_s3_bucket.mirror.arn}/*"]
  }

  statement {
    actions   = ["cloudfront:CreateInvalidation"]
    resources = [aws_cloudfront_distribution.mirror.arn]
  }
}

resource "aws_iam_role_policy" "writer" {
  name   = "mirrorform"
  role   = aws_iam_role.writer.id
  policy = data.aws_iam_policy_document.writer.json
}
