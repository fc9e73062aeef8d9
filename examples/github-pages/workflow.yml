# Keeps a mirror on GitHub Pages. Set the repository's Pages source to "GitHub Actions".
#
# The mirror is its own state, and a deployment replaces the whole site. So the mirror lives in the
# branch `mirror`: each run checks it out, syncs into it, pushes it and deploys it. A cache or an
# artifact would expire, and take the old versions and the record of their hashes with it.
name: Provider mirror

on:
  schedule:
    - cron: "23 5 * * *"
  push:
    branches: [main]
    paths: [mirror.yaml]
  workflow_dispatch:

permissions:
  contents: write
  pages: write
  id-token: write

concurrency: provider-mirror

jobs:
  sync:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true # your copy of mirrorform

      - name: Check out the mirror
        id: load
        run: |
          found=$(git ls-remote origin refs/heads/mirror)
          git worktree add --detach --no-checkout site
          if [ -n "$found" ]; then
            git fetch --depth 1 origin refs/heads/mirror
            git -C site checkout -B mirror "$(git rev-parse FETCH_HEAD)"
          else
            git -C site switch --orphan mirror
          fi

      - uses: ./.github/actions/mirrorform
        with:
          prune: true

      # A run that fails for one provider leaves a sound mirror with the others in it.
      - name: Push the mirror
        id: save
        if: ${{ !cancelled() && steps.load.outcome == 'success' }}
        working-directory: site
        run: |
          git add --all -- . ':!.mirrorform'
          git diff --cached --quiet ||
            git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
              commit --quiet --message 'Update the provider mirror'
          git -C .. push origin refs/heads/mirror

      # Even an unchanged mirror is deployed, which makes up for a deployment that failed.
      - uses: actions/upload-pages-artifact@v4
        id: upload
        if: ${{ !cancelled() && steps.save.outcome == 'success' }}
        with:
          path: site

      - uses: actions/deploy-pages@v4
        id: deploy
        if: ${{ !cancelled() && steps.upload.outcome == 'success' }}
