# `goreleaser release --snapshot --clean` writes the archives and their checksums to dist/.
version: 2
project_name: mirrorform

builds:
  - main: ./cmd/mirrorform
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    # Leaves out the parts of Google's library that only its gRPC transport uses.
    tags: [disable_grpc_modules]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README*
      - docs
      - config/schema.json
      - examples/offline

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  algorithm: sha256

release:
  draft: true
