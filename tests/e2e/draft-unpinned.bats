# Taking commits from a draft in which git's state changed without a pin, as 0.1.0 allowed.
load drafts

# Leaves the draft as 0.1.0 stored it: without a pin, and with the first format's number.
unpin() {
    sbxfs stop
    for layer in "$SBXFS_STATE_DIR"/*/sessions/*/draft/*; do
        rm -f "$layer/pin"
        sed -i '1s/^sbxfs draft .*/sbxfs draft 1/' "$layer/draft"
    done
}

start() {
    echo one | tee job >host
    commit_all
    git branch other
    sbxfs run -s s --draft -- sh -c 'echo two >job; git commit -qam job'
    unpin
}

has_moved() { sbxfs apply --dry-run --json --branch b "$@" s 2>/dev/null |
    jq '.branches[0] | has("host_moved")'; }

@test "apply --branch warns before it takes an unpinned draft's commits, once the host has moved" {
    start
    echo two >host
    git add host
    git branch unrelated
    run -0 sbxfs apply --branch early s
    lacks "$output" warning
    equals "$(has_moved)" false

    git commit -qm host
    run -0 sbxfs apply --dry-run --branch late s
    contains "${lines[0]}" "warning: the draft of session s is not pinned, and HEAD in $PWD has moved"
    equals "$(has_moved)" true
    git pack-refs --all
    run -0 sbxfs apply --branch late s
    contains "${lines[0]}" "git log -p HEAD..late"
    contains "${lines[1]}" "made branch late"
}

@test "a switch on the host counts as a move, also after part of the draft was applied" {
    start
    git switch -q --detach other
    sbxfs apply s job
    equals "$(has_moved --from main)" true
}

@test "a draft that pinned itself gives no warning" {
    echo one | tee job >host
    commit_all
    sbxfs run -s s --draft -- sh -c 'echo two >job; git commit -qam job'
    echo two >host
    git commit -qam host
    run -0 sbxfs apply --branch b s
    lacks "$output" warning
}
