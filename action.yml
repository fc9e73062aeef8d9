name: mirrorform
description: Keep a verified mirror of Terraform and OpenTofu providers current, or check lock files against it.
branding: {icon: package, color: purple}

# An empty input is one that was not given. docs/github-action.md has the details.
inputs:
  command:
    description: sync, or lock-check.
    default: sync
  manifest:
    description: The manifest. For sync the default is mirror.yaml.
  ca-file:
    description: PEM files of certificates to trust besides the system's, one per line.
  timeout:
    description: How long an HTTP host may stay silent, such as 90s.
  connections:
    description: The most requests at once to one HTTP host.
  cache:
    description: false builds mirrorform without restoring or saving Go's caches.
    default: "true"

  targets:
    description: For sync, the locations to write, one per line. The default is the manifest's publish entries.
  only:
    description: For sync, only the providers that match these patterns, one per line.
  shard:
    description: For sync, only share I of N of the versions, written I/N.
  strict:
    description: For sync, true fails when upstream never built a wanted platform.
  dry-run:
    description: For sync, true reports what would change, and changes nothing.
  repair:
    description: For sync, true reads every stored file too, and restores those that are wrong.
  single-writer:
    description: For sync, true promises that no other run writes at the same time.
  scratch:
    description: For sync, the most temporary disk to use, such as 2GiB.
  prune:
    description: For sync, true applies the manifest's retention afterwards, unless there was an integrity alarm.
  max-deletions:
    description: For sync with prune, change nothing in a mirror that would lose more versions than this.

  mirror:
    description: For lock-check, the location of the mirror.
  directories:
    description: For lock-check, the root modules, one per line. The default is the workspace.
  recursive:
    description: For lock-check, true checks every root module below the directories.
  platform:
    description: For lock-check, the platforms that must be locked, one per line. The default is all that are mirrored.
  client:
    description: For lock-check, terraform or tofu. The default is what each lock file says.
  key:
    description: For lock-check, accept only what these keys signed. Key files or full fingerprints, one per line.

outputs:
  changed:
    description: true if a mirror changed or, in a dry run, would.
    value: ${{ steps.run.outputs.changed }}
  exit-code:
    description: 0 done; 1 something could not be had; 2 bad input or manifest; 3 integrity alarm; 130 cancelled.
    value: ${{ steps.run.outputs.exit-code }}
  added:
    description: The number of versions added, completed or restored.
    value: ${{ steps.run.outputs.added }}
  added-bytes:
    description: The size of their packages.
    value: ${{ steps.run.outputs.added-bytes }}
  unchanged:
    description: The number of wanted versions that every target already had.
    value: ${{ steps.run.outputs.unchanged }}
  held:
    description: The number of versions that min_age holds back.
    value: ${{ steps.run.outputs.held }}
  delisted:
    description: The number of versions delisted, summed over the targets.
    value: ${{ steps.run.outputs.delisted }}
  deleted:
    description: The number of versions deleted, summed over the targets.
    value: ${{ steps.run.outputs.deleted }}
  outdated:
    description: The number of lock files that fail the check.
    value: ${{ steps.run.outputs.outdated }}
  errors:
    description: The number of problems that fail the run.
    value: ${{ steps.run.outputs.errors }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.run.outputs.warnings }}
  changed-paths:
    description: The files written or deleted, relative to the mirror's root, one per line, up to 100 kB.
    value: ${{ steps.run.outputs.changed-paths }}
  changed-paths-truncated:
    description: true if changed-paths is cut short.
    value: ${{ steps.run.outputs.changed-paths-truncated }}
  changed-paths-file:
    description: A file with all the changed paths.
    value: ${{ steps.run.outputs.changed-paths-file }}
  result-file:
    description: A file with the whole result as JSON.
    value: ${{ steps.run.outputs.result-file }}
  binary:
    description: The mirrorform executable, for later steps.
    value: ${{ steps.build.outputs.binary }}

# No script here holds an expression: every value reaches the shell as a variable.
runs:
  using: composite
  steps:
    # The cache key is made here because hashFiles and setup-go's own cache see only the
    # workspace, and this checkout may lie outside it.
    - name: Look at the job's Go
      id: go
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        {
          echo "version=$(sed -n 's/^go \([0-9.]*\).*/\1/p' go.mod)"
          echo "sum=$(cksum < go.sum | cut -d ' ' -f 1)"
          echo "build-cache=${GOCACHE:-$RUNNER_TEMP/mirrorform/go-build}"
          echo "module-cache=${GOMODCACHE:-$RUNNER_TEMP/mirrorform/go-mod}"
          echo "toolchain=${GOTOOLCHAIN:-}"
          export GOTOOLCHAIN=local GOWORK=off GOFLAGS=
          echo "root=$(cd "$RUNNER_TEMP" && go env GOROOT 2> /dev/null)"
          if go list -m > /dev/null 2>&1; then echo "usable=true"; fi
        } >> "$GITHUB_OUTPUT"

    - name: Install Go
      if: steps.go.outputs.usable != 'true'
      uses: actions/setup-go@v6
      with:
        go-version: ~${{ steps.go.outputs.version }}
        cache: false

    # Go's build cache is of no use to another version of Go.
    - name: Name the cache
      id: cache
      shell: bash
      env:
        GOTOOLCHAIN: local
        GOROOT: ""
        SUM: ${{ steps.go.outputs.sum }}
      run: echo "key=mirrorform-$RUNNER_OS-$RUNNER_ARCH-$(go env GOVERSION)-$SUM" >> "$GITHUB_OUTPUT"

    - name: Restore Go's caches
      id: restore
      if: inputs.cache != 'false'
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.cache.outputs.key }}
        path: |
          ${{ steps.go.outputs.build-cache }}
          ${{ steps.go.outputs.module-cache }}

    - name: Build mirrorform
      id: build
      shell: bash
      env:
        GOCACHE: ${{ steps.go.outputs.build-cache }}
        GOMODCACHE: ${{ steps.go.outputs.module-cache }}
        # What the job has set for its own Go code must not reach this build.
        GOTOOLCHAIN: local
        GOWORK: "off"
        GOFLAGS: -buildvcs=false -modcacherw
        GOROOT: ""
        GOOS: ""
        GOARCH: ""
      run: |
        cd "$GITHUB_ACTION_PATH"
        binary="$RUNNER_TEMP/mirrorform/mirrorform$(go env GOEXE)"
        go build -tags disable_grpc_modules -ldflags '-s -w' -o "$binary" ./cmd/mirrorform
        echo "binary=$binary" >> "$GITHUB_OUTPUT"

    - name: Give the job its own Go back
      if: steps.go.outputs.usable != 'true'
      shell: bash
      env:
        JOB_GOROOT: ${{ steps.go.outputs.root }}
        JOB_GOTOOLCHAIN: ${{ steps.go.outputs.toolchain }}
      run: |
        echo "GOTOOLCHAIN=$JOB_GOTOOLCHAIN" >> "$GITHUB_ENV"
        if [ -n "$JOB_GOROOT" ]; then echo "$JOB_GOROOT/bin" >> "$GITHUB_PATH"; fi

    # Saved now, since a cache that waits for the job's end is lost whenever the run fails.
    - name: Save Go's caches
      if: inputs.cache != 'false' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.cache.outputs.key }}
        path: |
          ${{ steps.go.outputs.build-cache }}
          ${{ steps.go.outputs.module-cache }}

    # All the inputs go as one document, so that a misspelt one stops the run. The runner only
    # warns of it, and `dry_run: true` would then write. With exec, a cancellation reaches mirrorform.
    - name: Run mirrorform
      id: run
      shell: bash
      env:
        MIRRORFORM_BINARY: ${{ steps.build.outputs.binary }}
        MIRRORFORM_INPUTS: ${{ toJSON(inputs) }}
      run: exec "$MIRRORFORM_BINARY" github-action
