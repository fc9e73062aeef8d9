# Bytes come from the first source that has them, and are checked against the registry's signed
# sums whichever source that is.
registries: [registry.terraform.io]
platforms: [linux_amd64]
providers:
  - source: hashicorp/null
    versions: ["3.1.1", "3.2.3"]
  - source: example.com/acme/inhouse    # an address with no registry behind it
sources:
  - filesystem_mirror: ./offline        # say, what `terraform providers mirror` wrote
  - filesystem_mirror: ./inhouse        # your own builds
    include: ["example.com/*/*"]
    allow_unsigned: true
  - network_mirror: https://mirror.example.com/
    include: ["registry.terraform.io/hashicorp/*"]
  - direct: {}
    exclude: ["example.com/*/*"]
output: ./mirror
