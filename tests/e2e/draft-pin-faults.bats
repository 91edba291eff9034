# A pin that is killed between any two of its steps, or that runs out of space.
load drafts
load interrupts

# Runs the program that the sidecar would start for `--pin`.
pin_with() {
    sbxfs sessions --json | jq '.items[0]' >"$T/session"
    "$@" /run/build/sbxfs-review pin "$(dirname "$SBXFS_STATE_DIR"/*/sessions)" 3 <"$T/session" >/dev/null
}

@test "a pin that is killed at any step pins a worktree and its repository, or neither" {
    echo 0 >file
    commit_all --template=
    git worktree add -q ../linked
    cd ../linked
    pinned=0 live=0 stride=1
    ! is_sanitized || stride=3
    for ((step = 1; ; step += stride)); do
        sbxfs run -s s --draft -- sh -c 'echo work >work'
        before=$(cat file) status=0
        pin_with interrupted $step 'kill -9 $PID' || status=$?
        ((status != 99)) || break
        echo $step >file
        git commit -qam $step
        run -0 sbxfs run -qs s -- sh -c 'git show HEAD:file; cat file work'
        if [[ ${lines[0]} == "$step" ]]; then
            equals "${lines[*]}" "$step $step work"
            live=$((live + 1))
        else
            equals "${lines[*]}" "$before $before work"
            pinned=$((pinned + 1))
        fi
        sbxfs close --force s
        # The later steps remove old snapshots, and each killed pin leaves more of those.
        ((pinned < 8)) || break
    done
    ((live > 0 && (pinned > 0 || stride > 1)))
}

@test "a pin reads ahead the files that are not cached, and no others" {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 32M "$T/image"
    mkfs.ext4 -q -b 4096 "$T/image"
    mount --mkdir -o loop "$T/image" "$T/disk"
    for cache in warm cold; do
        mkdir "$T/disk/$cache"
        cd "$T/disk/$cache"
        export SBXFS_STATE_DIR=$T/$cache
        seq 40 | split -l 1
        sbxfs run -s s --draft true
        if [[ $cache == cold ]]; then
            sync -f .
            for file in *; do dd if="$file" iflag=nocache count=0 status=none; done
        fi
        ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 pin_with strace -fo "$T/$cache.trace" -e fadvise64
        rm ./*
        equals "$(sbxfs run -s s -- sh -c 'cat *')" "$(seq 40)"
        sbxfs stop
    done
    equals "$(grep -c WILLNEED "$T/warm.trace") $(grep -c WILLNEED "$T/cold.trace")" "0 40"
}

@test "on a full disk git's state does not change, the job is told why, and a later pin works" {
    mkdir "$T/small"
    mount -t tmpfs -o size=64m none "$T/small"
    needs_kernel "user attributes on tmpfs" setfattr -n user.a "$T/small"
    export SBXFS_STATE_DIR=$T/small/state
    echo 0 >file
    commit_all
    head -c 70M /dev/zero >large
    sbxfs run -s s --draft -- sh -c 'echo work >work'
    run ! sbxfs run -s s -- git add work
    contains "$output" "the draft must be pinned before git's state changes: No space left on device"
    run -125 sbxfs run -s s --pin -- true
    contains "$output" "cannot copy $PWD/large into a snapshot"
    equals "$(find "$SBXFS_STATE_DIR"/*/snapshots -mindepth 2)" ""
    rm large
    equals "$(sbxfs run -s s -- sh -c 'git add work; git status --porcelain')" "A  work"
}

@test "a change to git's state waits for a sidecar that is being restarted" {
    echo 0 >file
    commit_all
    mount_draft
    kill -9 "$(sbxfs status --json | jq .sidecar.pid)"
    git -C ../mnt tag mine
    git tag later
    equals "$(git -C ../mnt tag)" mine
}
