# Removing what has expired, and workspaces whose source is gone.
load drafts
load interrupts

workspaces() { find "$SBXFS_STATE_DIR" -maxdepth 2 -name sessions -printf '%P\n' | sed 's/-.*//' | sort | xargs; }

@test "gc removes expired undo records and the snapshots that only they needed" {
    echo one >file
    sbxfs run -q -s s --draft --pin -- sh -c 'echo two >>file'
    sbxfs discard s
    sbxfs close s
    find "$SBXFS_STATE_DIR"/*/snapshots -name pin -exec touch -d '8 days ago' {} +
    sbxfs gc
    sbxfs run -q -s s --draft -- true
    echo host >>file
    sbxfs undo --into s
    equals "$(sbxfs run -s s -- cat file | xargs)" "one two"

    sbxfs discard s
    sbxfs close s
    sbxfs stop
    touch -d '8 days ago' "$SBXFS_STATE_DIR"/*/undo/*/record
    state=$(snapshot "$SBXFS_STATE_DIR")
    contains "$(sbxfs gc --dry-run)" "$PWD: would remove 1 undo record ("
    equals "$(snapshot "$SBXFS_STATE_DIR")" "$state"
    equals "$(sbxfs gc --json | jq -c '.workspaces[] | [.removed, .undo_records, .snapshot_files > 0]')" "[false,1,true]"
    equals "$(grep -rlx one "$SBXFS_STATE_DIR"/*/{undo,snapshots})" ""
    equals "$(sbxfs gc)" "nothing to remove"
}

@test "gc removes old automatic checkpoints, and one that was asked for keeps its workspace" {
    for n in 1 2 3; do sbxfs run -q -s s --draft --pin -- sh -c "echo $n >file"; done
    sbxfs checkpoint s named
    sbxfs discard s
    sbxfs stop
    list=$(echo "$SBXFS_STATE_DIR"/*/sessions/*/checkpoints/list)
    jq -c '.items[].time_ms = 0' "$list" >"$T/list"
    cp "$T/list" "$list"
    count=$(jq '.items | length' "$list")
    removed=$(sbxfs gc --json | jq '.workspaces[].checkpoints')
    ((removed >= 2))
    equals "$(jq '.items | length' "$list")" $((count - removed))
    mv ../source ../moved
    contains "$(sbxfs gc)" "it stays because a checkpoint was asked for"
    mv ../moved ../source
    sbxfs rewind s named
    equals "$(sbxfs run -s s -- cat file)" 3
}

@test "gc removes a workspace whose source is gone, unless it holds work or is in use" {
    as_ordinary_user
    for name in alive applied idle unapplied mounted; do
        install -d -o nobody "../$name"
        as_user env -C "../$name" sbxfs run -q -s s --draft -- sh -c "mkdir -m 0 ~/closed; [ $name = idle -o $name = mounted ] || echo work >file"
    done
    as_user env -C ../applied sbxfs apply s
    as_user env -C ../applied sbxfs undo --forget
    as_user env -C ../applied sbxfs stop
    as_user mount.fuse.sbxfs "$T/work/mounted" "$T/work/mnt" -o session=s,draft
    rm -r ../{applied,idle,unapplied,mounted}
    run -0 as_user sbxfs gc --dry-run
    contains "$output" "/idle: would remove the workspace, whose source is gone"
    equals "$(workspaces)" "alive applied idle mounted unapplied"
    run -0 as_user sbxfs gc
    contains "$output" "/unapplied: its source is gone, but it stays because a draft has unapplied work"
    contains "$output" "/mounted: its source is gone, but it stays because it is in use"
    equals "$(workspaces)" "alive mounted unapplied"
    install -d -o nobody ../unapplied
    as_user env -C ../unapplied sbxfs apply s
    equals "$(cat ../unapplied/file)" work
}

@test "a policy's workspace goes only with all of its sources, and not while a private mount has files" {
    mkdir a b c
    policy <<<'{mounts: {/a: {source: ./source/a}, /b: {source: ./source/b}, /p: {type: private, access: write}}}'
    sbxfs run -q -s s -- ln -s nowhere /p/result
    kept() { sbxfs gc --json | jq -r '.workspaces[] | "\(.source_gone) \(.kept_because)"'; }
    rmdir a
    equals "$(kept)" "false null"
    rmdir b
    equals "$(kept)" "true a private mount has files"
    rm "$SBXFS_STATE_DIR"/*/sessions/*/private/*/result
    policy <<<'{mounts: {/c: {source: ./source/c}}}'
    equals "$(kept)" "false null"
    rm "$SBXFS_POLICY"
    equals "$(kept) $(workspaces)" "true null "
}

@test "the next gc finishes a removal that was killed" {
    mkdir ../gone
    env -C ../gone sbxfs run -q -s s --draft -- true
    sbxfs stop -p ../gone
    rm -r ../gone
    for ((step = 1; ; step++)); do
        run -137 interrupted $step 'kill -9 $PID' sbxfs gc
        ! compgen -G "$SBXFS_STATE_DIR/.removed-*" || break
    done
    equals "$(sbxfs sessions --all --json | jq -c .workspaces)" "[]"
    sbxfs gc
    equals "$(find "$SBXFS_STATE_DIR" -name '*gone*')" ""
}
