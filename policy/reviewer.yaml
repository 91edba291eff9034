# A reviewer that reads a project and changes nothing. It has no network, so what it reads can
# leave only in its output. Copy this file to the top of the project, then:
#   sbxfs run -p reviewer.yaml --out review -- sh -c 'REVIEWER >"$SBXFS_OUTBOX/review.md"'
version: 1

mounts:
  /project: {source: ., protect: [secrets, git]}  # read-only
  /notes: {type: private, size: 64M, access: write}  # lasts until `sbxfs close`

rules:
  # The reviewer sees that these exist, and cannot open them.
  deny:
    - "*.pem"
    - "*.key"
    - /project/secrets/

profiles:
  default:
    allow: {/project: read, /notes: write}
    network: none
    env:
      # `git status` then does not try to refresh the index.
      set: {GIT_OPTIONAL_LOCKS: "0", PAGER: cat}
    limits: {timeout: 30m}

# `sbxfs log` then shows each file that was read.
audit: {reads: true}
