# Fails a pull request whose lock files lack hashes, or lock what the mirror does not have, and
# marks the lines. Needs the repository variable PROVIDER_MIRROR_URL, the mirror's https:// address.
name: Lock files

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true # your copy of mirrorform
          persist-credentials: false

      - uses: ./.github/actions/mirrorform
        with:
          command: lock-check
          mirror: ${{ vars.PROVIDER_MIRROR_URL }}
          recursive: true
          platform: |
            linux_amd64
            darwin_arm64
