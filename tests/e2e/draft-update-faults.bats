# An update that is killed, or meets a full disk, between any two of its steps; and random ones.
# STRIDE=1 tries every step, and SEED and ROUNDS choose the random commands.
load update
load interrupts

# One that has each kind of work, read through a mount because that is quick.
prepare() {
    make_repository
    pin
    job 'commit a 1 job; edit b 1 staged; git add b; mv dir/c moved; echo new >new'
    mount_draft
    move_host
}

move_host() {
    commit a 9 "host$((++moves))"
    edit dir/c 9 "host$moves"
    old=$(state)
}

state() (
    cd ../mnt || exit
    git log --format=%s | xargs
    git --no-optional-locks status --porcelain
    git fsck --no-progress --no-dangling 2>&1
    cat a b moved new
)

# Counts the draft as old or new, and moves the host on after a new one.
judge() {
    sbxfs sync 2>/dev/null
    local now
    now=$(state)
    if [[ $now == "$old" ]]; then
        olds=$((olds + 1))
        return
    fi
    equals "$now" "$(echo "job $(git log --format=%s | xargs)"
        printf '%s\n' 'M  b' ' D dir/c' '?? moved' '?? new'
        sed 1s/.*/job/ a; sed 1s/.*/staged/ b; cat dir/c; echo new)"
    news=$((news + 1))
    move_host
}

# usage: at_each_step ACTION CHECK
at_each_step() {
    local step stride=${STRIDE:-11}
    ! is_sanitized || stride=${STRIDE:-29}
    olds=0 news=0
    for ((step = 1; ; step += stride)); do
        run interrupted $step "$1" sbxfs update s
        ((status != 99)) || break
        $2
        ((news < 3)) || [[ -n ${STRIDE-} ]] || break
    done
    echo "$olds old and $news new after $step steps"
    ((olds > 2))
    sbxfs update s
    old=
    judge
}

after_kill() {
    equals "$status" 137
    judge
}

@test "an update that is killed at any step leaves the old draft or the new one" {
    prepare
    at_each_step 'kill -9 $PID' after_kill
}

after_full_disk() {
    local before=$news
    rm "$T/disk/filler"
    ((status == 0)) || grep -qE 'No space left|full' <<<"$output"
    judge
    ((status != 0 || news > before))
}

@test "an update that meets a full disk at any step leaves the old draft or the new one" {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 32M "$T/image"
    mkfs.ext4 -q -m 0 "$T/image"
    mount --mkdir -o loop "$T/image" "$T/disk"
    export SBXFS_STATE_DIR=$T/disk/state
    prepare
    at_each_step "fallocate -l 32M $T/disk/filler 2>/dev/null
        cat /dev/zero >>$T/disk/filler 2>/dev/null; true" after_full_disk
}

# usage: random_commands LINE NAME COMMAND...   Prints three of them, which change only that line.
random_commands() {
    local files=(a b dir/c) commands=("${@:3}") command i
    for i in 1 2 3; do
        command=${commands[RANDOM % ${#commands[@]}]}
        command=${command//EDIT/${files[RANDOM % 3]} $1 NAME}
        echo "${command//NAME/$2$round-$i}"
    done
}

# The job's lines of each file in HEAD, the index and the worktree, and its commits and stashes.
jobs_part() {
    job 'for file in a b dir/c; do git show HEAD:$file | head -1; git show :$file | head -1; head -1 $file; done
        git log --no-merges --format=%s | grep ^job; git stash list --format=%gs | grep job
        git tag -l "job*"' || true
}

@test "random commands on both sides lose nothing in an update" {
    make_repository
    commit a 9 second
    pin
    RANDOM=${SEED:-1}
    either=('commit EDIT' 'commit EDIT' 'edit EDIT' 'edit EDIT; git add -u' 'git tag NAME'
        'edit EDIT; git stash push -qm NAME' 'git switch -qc NAME' 'git switch -q --detach'
        'git reflog expire --expire=now HEAD; git gc -q --prune=now')
    for ((round = 0; round < ${ROUNDS:-4}; round++)); do
        random_commands 1 job "${either[@]}" >"$T/job"
        random_commands 9 host "${either[@]}" 'edit EDIT; git commit -qa --amend -m NAME' \
            'git stash clear' 'git reset -q --hard; git switch -q main' >"$T/host"
        tail "$T/job" "$T/host"
        job "$(<"$T/job")"
        # shellcheck disable=SC1091
        . "$T/host"
        before=$(jobs_part)
        sbxfs update s
        equals "$(jobs_part)" "$before"
        equals "$(job 'tail -qn1 a b dir/c; git show HEAD:a HEAD:b HEAD:dir/c | sed -n 9~9p
            git log --format=%s | grep -v ^job; git tag -l "host*"; git fsck --no-dangling 2>&1')" \
            "$(tail -qn1 a b dir/c; git show HEAD:a HEAD:b HEAD:dir/c | sed -n 9~9p
            git log --format=%s; git tag -l "host*")"
        lacks "$(sbxfs diff s 2>&1 | grep '^[-+]')" host
    done
}
