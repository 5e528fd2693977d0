# Save as .gitlab-ci.yml, in a repository that holds airlift.yaml and airlift.lock. Set
# AIRLIFT_USERNAME and AIRLIFT_PASSWORD as masked, protected variables, and add a nightly schedule.
variables:
  # Use the same airlift as on your own machine: `airlift version` prints its commit.
  AIRLIFT_VERSION: "bddb47acfe50"

default:
  image: golang:1.26
  before_script:
    - go install github.com/airlift/airlift/cmd/airlift@"$AIRLIFT_VERSION"

# A merge request is told if its lock is out of date. That is exit 3, and only warns.
preview:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - airlift lock --check --lock airlift.lock
  allow_failure:
    exit_codes: 3

# Only the default branch changes the mirror. It puts exactly the lock's digests there.
mirror:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: mirror
  script:
    - airlift sync --locked --lock airlift.lock --no-credentials

# The schedule looks for tags that have moved, and keeps the new lock for a merge request.
refresh:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - airlift lock --lock airlift.lock --summary summary.md
  artifacts:
    paths: [airlift.lock, summary.md]
