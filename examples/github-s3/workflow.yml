# Keeps a mirror in S3 current, and invalidates what changed on CloudFront. No key is stored.
# Needs the repository variables AWS_ROLE_ARN and AWS_REGION; ../terraform-aws makes the role.
name: Provider mirror

on:
  schedule:
    - cron: "23 * * * *"
  push:
    branches: [main]
    paths: [mirror.yaml]
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

# Runs may overlap safely. This only keeps them from downloading the same packages.
concurrency: provider-mirror

jobs:
  sync:
    runs-on: ubuntu-latest
    timeout-minutes: 60 # the credentials last an hour; the next run goes on from there
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true # your copy of mirrorform
          persist-credentials: false

      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      - uses: ./.github/actions/mirrorform
        with:
          prune: true
          max-deletions: 20
