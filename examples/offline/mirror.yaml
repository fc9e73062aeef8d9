# A signature-verified mirror with no network:
#
#   go run ./cmd/mirrorform generate -f examples/offline/mirror.yaml
#
# The zips in providers/ hold a line of text, not a working provider. Their SHA256SUMS files are
# signed by a key made for this sample, whose private half was not kept.
platforms: [linux_amd64, darwin_arm64, windows_amd64]
providers:
  - source: example.com/demo/hello
    versions: "~> 1.0"
    latest: 2
    keys: [demo.asc]
sources:
  - filesystem_mirror: ./providers
output: ./mirror
