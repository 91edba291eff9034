# What the tests of checkpoints share.
load drafts

# shellcheck disable=SC2154 # setup() sets it
sbx() { "${user[@]}" sbxfs "$@"; }

# usage: job SCRIPT [SESSION]   Runs it in a pinned draft.
job() { sbx run -q -s "${2:-s}" --pin -- bash -ec "$1"; }

# usage: listed FILTER [SESSION]   What jq makes of each checkpoint, on one line.
listed() { sbx checkpoints --json "${2:-s}" | jq -r ".items[] | $1" | xargs -d '\n'; }
count_is() { [[ $(listed .number | wc -w) == "$1" ]]; }

store() { echo "$SBXFS_STATE_DIR"/*/sessions/"${1:-1}"/checkpoints; }

start_repository() {
    echo one | tee a >b
    echo /build >.gitignore
    commit_all
}
