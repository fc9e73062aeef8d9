output "location" {
  description = "For url in the manifest's publish entry."
  value       = "s3://${aws_s3_bucket.mirror.bucket}"
}

output "distribution_id" {
  description = "For cloudfront in the same entry."
  value       = aws_cloudfront_distribution.mirror.id
}

output "role_arn" {
  description = "For the repository variable AWS_ROLE_ARN."
  value       = aws_iam_role.writer.arn
}

output "mirror_url" {
  description = "For network_mirror in the clients' CLI configuration."
  value       = "https://${aws_cloudfront_distribution.mirror.domain_name}/"
}
