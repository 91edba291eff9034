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
    commit a 9 host
    edit dir/c 9 host
    old=$(state)
    sbxfs checkpoint s old
}

state() (
    cd ../mnt || exit
    git log --format=%s | xargs
    git --no-optional-locks status --porcelain
    git fsck --no-progress --no-dangling 2>&1
    cat a b moved new
)

# Counts the draft as old or new, and makes a new one old again.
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
    sbxfs rewind s old
}

# usage: at_each_step ACTION CHECK
at_each_step() {
    local step stride=${STRIDE:-19}
    ! is_sanitized || stride=${STRIDE:-37}
    olds=0 news=0
    for ((step = 1; ; step += stride)); do
        run interrupted $step "$1" sbxfs update s
        ((status != 99)) || break
        $2
    done
    echo "$olds old and $news new after $step steps"
    ((olds > 1))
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
    contains "$(sbxfs log -s s)" "recover: the interrupted update was undone"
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
    touch notes
    make_repository
    commit a 9 second
    pin
    RANDOM=${SEED:-1}
    either=('commit EDIT' 'commit EDIT' 'edit EDIT' 'edit EDIT; git add a b dir' 'git tag NAME'
        'edit EDIT; git stash push -qm NAME a b dir' 'git switch -qc NAME' 'git switch -q --detach'
        'git reflog expire --expire=now HEAD; git gc -q --prune=now')
    for ((round = 0; round < ${ROUNDS:-2}; round++)); do
        random_commands 1 job "${either[@]}" >"$T/job"
        random_commands 9 host "${either[@]}" 'edit EDIT; git commit -qa --amend -m NAME' \
            'git stash clear' 'git reset -q --hard; git switch -qc NAME main' >"$T/host"
        tail "$T/job" "$T/host"
        job "$(<"$T/job")"
        # shellcheck disable=SC1091
        . "$T/host"
        # A job that stashes or commits the host's uncommitted lines can conflict with good reason.
        git commit -qm "host$round" a b dir >/dev/null || true
        echo "host$round" >>notes
        before=$(jobs_part)
        sbxfs update s
        equals "$(jobs_part)" "$before"
        equals "$(job 'tail -qn1 a b dir/c notes; git show HEAD:a HEAD:b HEAD:dir/c | sed -n 9~9p
            git log --format=%s | grep -v ^job; git tag -l "host*"; git fsck --no-dangling 2>&1')" \
            "$(tail -qn1 a b dir/c notes; git show HEAD:a HEAD:b HEAD:dir/c | sed -n 9~9p
            git log --format=%s; git tag -l "host*")"
        lacks "$(sbxfs diff s 2>&1 | grep '^[-+]')" host
    done
}

# usage: random_edits LINE COUNT   Prints commands, which may fail, on a few nested names.
random_edits() {
    local names=(a b d d/a d/e d/e/a f f/a) i one other
    for ((i = 0; i < $2; i++)); do
        one=${names[RANDOM % 8]} other=${names[RANDOM % 8]}
        local commands=("[[ -f $one && ! -L $one ]] && edit $one $1 line$1" "rm -r $one"
            "mv -T $one $other" "mkdir $one" "[[ ! -L $one ]] && seq 9 >$one" "ln -sT /none $one"
            "[[ -f $one ]] && chmod +x $one" "[[ -f $one ]] && sed -i $1s/$/x/ $one")
        echo "{ ${commands[RANDOM % 8]}; } 2>/dev/null || true"
    done
}

@test "after random changes to files, an update gives the draft what an apply would give the host" {
    mkdir ../twin
    pin
    mount_draft
    mount.fuse.sbxfs "$PWD" ../twin -o session=twin,draft,pin
    RANDOM=${SEED:-1}
    updates=0
    for ((round = 0; round < ${ROUNDS:-3}; round++)); do
        find . -mindepth 1 -delete
        mkdir -p d/e
        seq 9 | tee a b d/a >d/e/a
        random_edits 1 6 >"$T/job"
        random_edits 9 3 >"$T/host"
        tail "$T/job" "$T/host"
        for session in s:mnt twin:twin; do
            sbxfs discard "${session%:*}"
            sbxfs update "${session%:*}"
            # shellcheck disable=SC1091
            (cd "../${session#*:}" && . "$T/job")
        done
        # shellcheck disable=SC1091
        . "$T/host"
        before=$(snapshot ../mnt)
        if ! sbxfs update s; then
            equals "$(snapshot ../mnt)" "$before"
            run -1 sbxfs apply twin
            contains "$output" conflict
            continue
        fi
        cp -a . "$T/before"
        sbxfs apply twin
        same_trees . ../mnt
        sbxfs undo
        same_trees . "$T/before"
        rm -r "$T/before"
        sbxfs apply s
        same_trees . ../mnt
        updates=$((updates + 1))
    done
    ((updates > 0))
}
