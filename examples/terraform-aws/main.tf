# A private bucket behind CloudFront. Anyone who knows the distribution's address can read the mirror.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

resource "aws_s3_bucket" "mirror" {
  bucket = var.bucket
}

resource "aws_s3_bucket_public_access_block" "mirror" {
  bucket                  = aws_s3_bucket.mirror.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# S3 answers 403 for a missing key unless the reader may list the bucket. A client takes a 404 for
# "not mirrored" and goes on to its next source, but stops at a 403.
data "aws_iam_policy_document" "cloudfront" {
  statement {
    actions   = ["s3:GetObject", "s3:ListBucket"]
    resources = [aws_s3_bucket.mirror.arn, "${aws_s3_bucket.mirror.arn}/*"]

    principals {
      type        = "Service"
      identifiers = ["cloudfront.amazonaws.com"]
    }

    condition {
      test     = "StringEquals"
      variable = "AWS:SourceArn"
      values   = [aws_cloudfront_distribution.mirror.arn]
    }
  }
}

resource "aws_s3_bucket_policy" "mirror" {
  bucket     = aws_s3_bucket.mirror.id
  policy     = data.aws_iam_policy_document.cloudfront.json
  depends_on = [aws_s3_bucket_public_access_block.mirror]
}

resource "aws_cloudfront_origin_access_control" "mirror" {
  name                              = var.bucket
  origin_access_control_origin_type = "s3"
  signing_behavior                  = "always"
  signing_protocol                  = "sigv4"
}

# Obeys the Cache-Control that mirrorform stores: a minute for indexes, a year for zips.
resource "aws_cloudfront_cache_policy" "mirror" {
  name        = var.bucket
  min_ttl     = 0
  default_ttl = 60
  max_ttl     = 31536000

  parameters_in_cache_key_and_forwarded_to_origin {
    cookies_config {
      cookie_behavior = "none"
    }
    headers_config {
      header_behavior = "none"
    }
    query_strings_config {
      query_string_behavior = "none"
    }
  }
}

resource "aws_cloudfront_distribution" "mirror" {
  enabled         = true
  is_ipv6_enabled = true
  comment         = "Provider mirror"
  # The page to browse. It also keeps a request for / from listing the bucket.
  default_root_object = "index.html"

  origin {
    origin_id                = "bucket"
    domain_name              = aws_s3_bucket.mirror.bucket_regional_domain_name
    origin_access_control_id = aws_cloudfront_origin_access_control.mirror.id
  }

  default_cache_behavior {
    target_origin_id       = "bucket"
    cache_policy_id        = aws_cloudfront_cache_policy.mirror.id
    viewer_protocol_policy = "https-only"
    allowed_methods        = ["GET", "HEAD"]
    cached_methods         = ["GET", "HEAD"]
  }

  # A 404 stays a 404, with no page in its place, and is soon forgotten.
  custom_error_response {
    error_code            = 404
    error_caching_min_ttl = 10
  }

  restrictions {
    geo_restriction {
      restriction_type = "none"
    }
  }

  viewer_certificate {
    cloudfront_default_certificate = true
  }
}
