# Where undo and gc could lose work, in combination with other commands.
load drafts

@test "undo --into refuses where the other session has changed the same files" {
    echo one >edited
    sbxfs run -q -s s --draft -- sh -c 'echo s | tee -a edited >new'
    sbxfs run -q -s other --draft -- sh -c 'echo other | tee -a edited own >new'
    sbxfs apply s
    run -1 sbxfs undo --into other
    contains "$output" "edited: changed in the draft since"
    contains "$output" "new: changed in the draft since"
    equals "$(cat edited new | xargs)" "one s s"
    sbxfs run -q -s other -- sh -c 'printf "one\ns\n" >edited; echo s >new'
    sbxfs undo --into other
    equals "$(cat ./*) $(sbxfs run -s other -- cat edited new own | xargs)" "one one s s other"
}

@test "undoing a merge after an update leaves the host's commit in the session's view" {
    seq 5 >file
    commit_all
    sbxfs run -q -s s --draft --pin -- sed -i s/5/job/ file
    sed -i s/1/host/ file
    git commit -qam host
    sbxfs apply s
    sbxfs update s
    run -0 sbxfs undo
    contains "$output" "to renew it, run: sbxfs update s"
    equals "$(xargs <file)" "host 2 3 4 5"
    equals "$(sbxfs run -s s -- cat file | xargs)" "host 2 3 4 job"
    equals "$(sbxfs diff s | grep '^[-+][^-+]' | xargs)" "-5 +job"
    sbxfs apply s
    equals "$(xargs <file)" "host 2 3 4 job"
    sbxfs undo
    sbxfs update s
    sbxfs discard s
    equals "$(sbxfs run -s s -- cat file | xargs)" "host 2 3 4 5"
}

@test "gc keeps the workspace of a renamed source until its undo records have expired" {
    sbxfs run -q -s s --draft -- sh -c 'echo work >file'
    sbxfs discard s
    mv ../source ../moved
    contains "$(sbxfs gc)" "it stays because an apply or discard can still be undone"
    mv ../moved ../source
    sbxfs undo
    equals "$(sbxfs run -s s -- cat file)" work
    sbxfs discard s
    mv ../source ../moved
    touch -d '8 days ago' "$SBXFS_STATE_DIR"/*/undo/*/record
    contains "$(sbxfs gc)" "removed the workspace"
}

@test "gc leaves a workspace that a newer sbxfs has written" {
    sbxfs run -q -s s --draft -- true
    sbxfs stop
    sqlite3 "$SBXFS_STATE_DIR"/*/state.db 'PRAGMA user_version = 99'
    mv ../source ../moved
    state=$(snapshot "$SBXFS_STATE_DIR"/*/sessions)
    run -1 sbxfs gc
    contains "$output" "was written by a newer sbxfs"
    equals "$(snapshot "$SBXFS_STATE_DIR"/*/sessions)" "$state"
    sqlite3 "$SBXFS_STATE_DIR"/*/state.db 'PRAGMA user_version = 1'
    contains "$(sbxfs gc)" "removed the workspace"
}
