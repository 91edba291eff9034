# An apply that is killed, or disturbed by the host, between any two of its steps.
load drafts
load interrupts

names_in() { find "$1" -mindepth 1 -printf '%P\n' | sort | xargs; }

prepare() {
    find . -mindepth 1 -delete
    mkdir dir old
    echo one | tee edited dir/file >old/moved
    in_draft 'echo two >>edited; rm -r dir; echo flat >dir; mv old new; echo later >kept'
}

@test "an apply that is killed at any step is finished or undone by the next command" {
    prepare
    before=$(snapshot .) view=$(snapshot ../mnt) all=$(changes)
    after=$(grep -v kept <<<"$view")
    undone=0 finished=0 stride=1
    ! is_sanitized || stride=7
    for ((step = 1; ; step += stride)); do
        status=0
        interrupted $step 'kill -9 $PID' sbxfs apply s edited dir new >/dev/null || status=$?
        ((status != 99)) || break
        equals $status 137
        # The recovery is killed too, now and then.
        ((step % 3)) || interrupted $((step % 7 + 1)) 'kill -9 $PID' \
            /run/build/sbxfs-review recover "$(dirname "$SBXFS_STATE_DIR"/*/sessions)" || true
        sbxfs sync
        equals "$(snapshot ../mnt)" "$view"
        if [[ $(snapshot .) == "$before" ]]; then
            equals "$(changes)" "$all"
            undone=$((undone + 1))
        else
            equals "$(snapshot .)" "$after"
            equals "$(changes)" "A kept,"
            finished=$((finished + 1))
            ((finished < 8)) || break
            sbxfs discard s
            prepare
        fi
    done
    ((undone > 20 / stride && finished > 0))
    equals "$(find "$SBXFS_STATE_DIR" -maxdepth 2 -name 'review.journal*')" ""
}

@test "until it is recovered, a half-applied draft refuses changes and its backups are hidden" {
    echo one | tee a >b
    truncate -s 5M a-large
    in_draft 'echo two | tee -a a-large a >b'
    mkdir ../direct
    mount.fuse.sbxfs "$PWD" ../direct -o session=direct
    kill_when 'tail -c 4 a-large | grep -qa two'
    backup=$(echo .sbxfs-apply-*-0.old)
    equals "$(cat "$backup") $(names_in ../direct)" "one a a-large b"
    run ! cat "../direct/$backup"
    run ! touch ../mnt/new
    contains "$output" "busy"

    # The user goes on with a file that was already replaced.
    echo three >>a
    run -0 sbxfs sessions
    contains "$output" "is now undone"
    contains "$output" "source/a was changed after it was applied, and stays as it is"
    equals "$(cat a b | xargs) $(stat -c %s a-large) $(names_in .)" "one two three one 5242880 a a-large b"
    touch ../mnt/new
    sbxfs apply s a-large b new
    equals "$(tail -c 4 a-large) $(cat b)" "two two"
}

@test "an apply is recovered when the workspace died with it" {
    echo one | tee a >b
    in_draft 'echo two | tee a >b'
    kill_when 'grep -q two a'
    { grep -lzsxF "T=$T" /proc/[0-9]*/environ || true; } | while read -r environ; do
        [[ $(readlink "${environ%/*}/exe") != */sbxfs* ]] || kill -9 "${environ//[^0-9]/}" || true
    done
    run -0 sbxfs diff --name-status s
    contains "$output" "is now undone"
    equals "$(cat a b | xargs) $(changes)" "one one M a,M b,"
    sbxfs apply s
    equals "$(cat a b | xargs)" "two two"
}

@test "the host's edit, or a symlink, that comes during an apply is neither lost nor followed" {
    mkdir dir "$T/outside"
    echo one | tee a >dir/b
    echo one >"$T/outside/b"
    in_draft 'echo two | tee a >dir/b'
    # By its sixth step, an apply has read the source and has not yet changed it.
    staging=6
    run -1 interrupted $staging "mv dir $T/dir && ln -s $T/outside dir" sbxfs apply s
    equals "$(cat a) $(ls -A "$T/outside") $(cat "$T/outside/b")" "one b one"
    rm dir
    rm -f "$T"/dir/.sbxfs-apply-*
    mv "$T/dir" dir
    run -1 interrupted $staging 'echo host >>dir/b' sbxfs apply s
    contains "$output" "dir/b changed during the apply"
    equals "$(cat a dir/b | xargs)" "one one host"
    equals "$(find . -name '.sbxfs*')" ""
}

# Tracked files with uncommitted work, which the session edits, removes, moves and adds to.
prepare_repository() {
    mkdir dir
    echo one | tee edited removed >dir/moved
    commit_all
    echo uncommitted | tee -a edited removed >>dir/moved
    in_draft 'echo job >>edited; rm removed; mv dir folder; echo job >new'
    before=$(snapshot .) view=$(snapshot ../mnt)
}

@test "git clean after an apply that was killed at any step loses nothing" {
    prepare_repository
    stride=1 cleaned=0
    ! is_sanitized || stride=5
    for ((step = 1; ; step += stride)); do
        status=0
        interrupted $step 'kill -9 $PID' sbxfs apply s >/dev/null || status=$?
        equals $status 137
        # Once the draft has let go of its files the apply is done, and git clean is the owner's word.
        compgen -G "$SBXFS_STATE_DIR/*/sessions/*/draft/*/tree/new" >/dev/null || break
        [[ $(git clean -fd) != *.old* ]] || cleaned=$((cleaned + 1))
        run -0 sbxfs sync
        lacks "$output" stays
        equals "$(snapshot .)" "$before"
        equals "$(snapshot ../mnt)" "$view"
    done
    ((cleaned > 5 / stride))
    contains "$(sbxfs log -s s)" "recover: the interrupted apply or discard was undone"
}

@test "with the state on another file system, git clean leaves applied what cannot be undone" {
    mount -t tmpfs tmpfs "$PWD"
    cd "$PWD"
    prepare_repository
    kill_when 'test -e new'
    git clean -fdq
    run -0 sbxfs sync
    contains "$output" "source/edited stays as it was applied"
    contains "$output" "source/removed stays as it was applied"
    equals "$(cat edited dir/moved | xargs)" "one uncommitted job one uncommitted"
    sbxfs apply s
    equals "$(snapshot .)" "$view"
}

@test "an old file whose place was taken after a kill is saved, and named" {
    prepare_repository
    kill_when 'test -e folder/moved'
    git checkout -q dir/moved
    run -0 sbxfs sync
    saved=$(sed -n 's|.*source/dir/moved was before the apply is saved as ||p' <<<"$output")
    equals "$(cat dir/moved "$saved" | xargs)" "one one uncommitted"
    equals "$(cat edited removed | xargs)" "one uncommitted one uncommitted"
}

@test "a staged file that differs from the draft stops an apply before anything changes" {
    echo one | tee a >b
    in_draft 'echo two | tee a >b'
    spoil='for file in .sbxfs-apply-*-0.new; do test ! -s $file || echo owt >$file; done'
    for ((step = 1; ; step++)); do
        run interrupted $step "$spoil; ls .sbxfs-apply-*-0.new || kill -9 \$PID" sbxfs apply s
        ((status == 137)) || break
    done
    equals "$status" 1
    contains "$output" "source/a is not what the draft has; nothing was applied"
    equals "$(cat ./* | xargs) $(names_in .) $(changes)" "one one a b M a,M b,"
    contains "$(sbxfs log -s s)" "apply: undone: what would be written"
    sbxfs apply s
    equals "$(cat a b | xargs)" "two two"
}

@test "a state directory that cannot exchange names refuses an apply before anything changes" {
    mkdir "$T/backing" "$T/state"
    chmod 700 "$T/backing"
    bindfs --xattr-rw "$T/backing" "$T/state"
    echo one >file
    sbxfs run -s s --draft -- sh -c 'echo two >file'
    for command in apply discard; do
        run -1 sbxfs $command s
        contains "$output" "can exchange two names"
    done
    equals "$(cat file) $(names_in .) $(changes)" "one file M file,"
}
