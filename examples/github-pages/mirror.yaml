# Git refuses a file over 100 MiB and a site may hold 1 GB, so this suits small providers only.
registries: [registry.terraform.io]
platforms: [linux_amd64, darwin_arm64]
providers:
  - hashicorp/local
  - hashicorp/null
  - hashicorp/random
min_age: 2d
publish:
  - url: ./site
    pages: github
retention: {keep: 3, grace: 24h}
