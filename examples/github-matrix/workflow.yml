# Splits a large first sync of ../github-s3/mirror.yaml over eight runners, each with its own share
# of the versions. Start it by hand; if a job runs out of time, start it again and it resumes.
name: First provider sync

on: workflow_dispatch

permissions:
  contents: read
  id-token: write

jobs:
  sync:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true # your copy of mirrorform
          persist-credentials: false

      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          # These credentials are never renewed. The role's max_session_duration must allow six hours.
          role-duration-seconds: 21600

      - uses: ./.github/actions/mirrorform
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
