# Give the mirror in .pre-commit-config.yaml: args: [--mirror, LOCATION]
- id: mirrorform-lock-check
  name: Lock files are complete and mirrored
  description: Fails when a .terraform.lock.hcl lacks hashes or locks a version that the mirror does not have.
  language: golang
  entry: mirrorform lock --check --recursive
  files: '(\.(tf|tofu)(\.json)?|(^|/)\.terraform\.lock\.hcl|(^|/)terragrunt\.hcl)$'
  # A change in a child module can outdate the lock file of any root module.
  pass_filenames: false
