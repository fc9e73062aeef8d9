# Keeps a mirror in S3 current from a pipeline schedule. No key is stored.
# Needs your copy of mirrorform as a submodule at .tools/mirrorform, and the CI/CD variables
# AWS_ROLE_ARN and AWS_REGION, for a role that trusts this project's ID tokens.
provider-mirror:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  resource_group: provider-mirror
  timeout: 3h # the ID token lasts as long, and mirrorform renews its AWS session with it
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    GOCACHE: $CI_PROJECT_DIR/.go/build
    GOMODCACHE: $CI_PROJECT_DIR/.go/mod
    AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-id-token
  cache:
    key: mirrorform
    paths: [.go]
    when: always
  script:
    - go build -C .tools/mirrorform -buildvcs=false -modcacherw -tags disable_grpc_modules -o /usr/local/bin/mirrorform ./cmd/mirrorform
    - printf '%s' "$AWS_ID_TOKEN" > "$AWS_WEB_IDENTITY_TOKEN_FILE"
    - status=0; mirrorform sync || status=$?
    # One provider's failure (1) does not hold up the pruning; an integrity alarm (3) does.
    - if [ "$status" -le 1 ]; then mirrorform prune --max-deletions 20; fi
    - exit "$status"
