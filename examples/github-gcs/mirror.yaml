registries: [registry.terraform.io, registry.opentofu.org]
platforms: [linux_amd64, darwin_arm64]
providers:
  - source: hashicorp/google
    versions: "~> 7.0"
    latest: 3
  - hashicorp/kubernetes
min_age: 2d
publish:
  - gs://example-provider-mirror/providers
retention: {keep: 10, grace: 24h}
