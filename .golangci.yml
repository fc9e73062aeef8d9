version: "2"

run:
  timeout: 20m

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - nolintlint
    - unconvert
    - wastedassign

  settings:
    errcheck:
      # Closing what was only read cannot lose anything. A written file's Close is checked by its writer.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*os.Root).Close

    nolintlint:
      require-explanation: true
      require-specific: true
      # A directive may serve an editor's wider set of linters.
      allow-unused: true

    staticcheck:
      checks: [all, -QF*, -ST1003]

    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(fmt\.Print.*|print|println|os\.Stdout|os\.Stderr|os\.Exit|log\.(Print|Fatal|Panic).*)$
          msg: only cmd/ and bench/ print or exit; return a report.Problem instead

    # Imports run one way: cmd, then generate and publish, then internal/mirror, then hashing and
    # internal/provider.
    depguard:
      rules:
        commands:
          list-mode: lax
          deny:
            - {pkg: github.com/mirrorform/mirrorform/cmd, desc: nothing imports a command}
            - {pkg: github.com/mirrorform/mirrorform/bench, desc: nothing imports the benchmark}
          files: ["!**/bench/**"]
        command-line:
          list-mode: lax
          files: ["!**/cmd/**", "!**/bench/**"]
          deny:
            - {pkg: github.com/spf13, desc: only cmd/ reads flags}
            - {pkg: github.com/vbauerster/mpb, desc: only cmd/ draws progress}
        bottom:
          list-mode: lax
          files: ["**/hashing/*.go", "**/internal/provider/*.go", "!$test"]
          deny:
            - {pkg: github.com/mirrorform/mirrorform, desc: hashing and internal/provider import nothing of ours}
        format:
          list-mode: lax
          files: ["**/internal/mirror/*.go", "**/internal/transfer/*.go", "**/config/*.go", "!$test"]
          deny:
            - {pkg: github.com/mirrorform/mirrorform/generate, desc: "the manifest, the format and the planner know no source"}
            - {pkg: github.com/mirrorform/mirrorform/publish, desc: "the manifest, the format and the planner know no store"}
        generate:
          list-mode: lax
          files: ["**/generate/**", "!$test"]
          deny:
            - {pkg: github.com/mirrorform/mirrorform/publish, desc: generate reaches stores through mirror.Store}
        publish:
          list-mode: lax
          files: ["**/publish/**", "!$test"]
          deny:
            - {pkg: github.com/mirrorform/mirrorform/generate, desc: publish knows no source}
        independent-registry:
          list-mode: lax
          files: ["**/internal/testregistry/*.go", "!$test"]
          deny:
            - {pkg: github.com/mirrorform/mirrorform, desc: expected values must not come from the code under test}
        aws:
          list-mode: lax
          files: ["!**/publish/s3/*", "!**/publish/cloudfront/*", "!**/publish/internal/awsx/*", "!**/internal/storetest/**", "!$test"]
          deny:
            - {pkg: github.com/aws, desc: the AWS SDK stays in publish/s3 and publish/cloudfront}
        google:
          list-mode: lax
          files: ["!**/publish/gcs/*", "!**/internal/storetest/**", "!$test"]
          deny:
            - {pkg: cloud.google.com, desc: the Google SDK stays in publish/gcs}
            - {pkg: google.golang.org/api, desc: the Google SDK stays in publish/gcs}
        azure:
          list-mode: lax
          files: ["!**/publish/azblob/*", "!**/internal/storetest/**", "!$test"]
          deny:
            - {pkg: github.com/Azure, desc: the Azure SDK stays in publish/azblob}
        ssh:
          list-mode: lax
          files: ["!**/publish/sftp/*", "!**/internal/storetest/**", "!$test"]
          deny:
            - {pkg: github.com/pkg/sftp, desc: SFTP stays in publish/sftp}
            - {pkg: golang.org/x/crypto/ssh, desc: SSH stays in publish/sftp}
        test-only:
          list-mode: lax
          files: ["!$test", "!**/bench/**", "!**/internal/test*/**", "!**/internal/*test/**"]
          deny:
            - {pkg: testing, desc: for tests and bench/ only}
            - {pkg: github.com/mirrorform/mirrorform/internal/test, desc: for tests and bench/ only}
            - {pkg: github.com/mirrorform/mirrorform/internal/storetest, desc: for tests and bench/ only}
            - {pkg: github.com/fsouza/fake-gcs-server, desc: for tests and bench/ only}
            - {pkg: github.com/apparentlymart/go-versions, desc: it is what internal/provider is tested against}
            - {pkg: pgregory.net/rapid, desc: for tests only}

  exclusions:
    rules:
      - path: ^(cmd|bench)/
        linters: [forbidigo]
      - path: _test\.go$
        source: os\.Exit\(
        linters: [forbidigo]
      - source: ^\s*defer .*\.Close\(\)$
        linters: [errcheck]
