registries: [registry.terraform.io]
platforms: [linux_amd64, linux_arm64, darwin_arm64]
providers:
  - source: hashicorp/aws
    versions: "~> 6.0"
    latest: 3
  - hashicorp/random
  - hashicorp/tls
min_age: 2d
publish:
  # The outputs `location` and `distribution_id` of ../terraform-aws.
  - url: s3://example-provider-mirror
    cloudfront: EDFDVBD6EXAMPLE
retention: {keep: 10, grace: 24h}
