# Keeps a mirror in Google Cloud Storage current, through workload identity federation. No key is stored.
# Needs the repository variables GCP_WORKLOAD_IDENTITY_PROVIDER and GCP_SERVICE_ACCOUNT. The account
# has roles/storage.objectUser on the bucket, and this repository roles/iam.workloadIdentityUser on the account.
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
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true # your copy of mirrorform
          persist-credentials: false

      # A directly federated token lapses after five minutes, a service account's after an hour.
      # This step leaves a credentials file, from which mirrorform gets its tokens when it needs them.
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}

      - uses: ./.github/actions/mirrorform
        with:
          prune: true
          max-deletions: 20
