# Providers from the public registries, for a team that uses both Terraform and OpenTofu.
# The two registries serve different bytes under the same names: drop the one you do not use.
registries: [registry.terraform.io, registry.opentofu.org]
platforms: [linux_amd64, darwin_arm64]
providers:
  - source: hashicorp/random          # the newest release
  - source: hashicorp/null
    versions: ["3.1.1", "~> 3.2"]     # exactly 3.1.1, and the newest 3.x from 3.2 on
  - source: hashicorp/tls
    versions: "~> 4.0"
    latest: 3                         # the newest three that match
output: ./mirror
