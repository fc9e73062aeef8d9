registries: [registry.opentofu.org]
platforms: [linux_amd64, darwin_arm64]
providers:
  - source: hashicorp/aws
    versions: "~> 6.0"
    latest: 3
  - hashicorp/random
min_age: 2d
publish:
  - s3://example-provider-mirror
retention: {keep: 10, grace: 24h}
