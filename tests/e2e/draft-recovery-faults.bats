# What the owner, another user or a power cut does to an apply that has nearly ended.
load drafts
load interrupts

# For kill_when: the journal says that all steps are taken.
IS_PLACED='tail -n +2 "$SBXFS_STATE_DIR"/*/review.journal 2>/dev/null | head -c 1 | grep -q 2'

@test "git reset --hard after an apply that was killed just before its end leaves the work in the draft" {
    echo one | tee a >b
    commit_all
    in_draft 'echo job | tee -a a >>b'
    kill_when "$IS_PLACED"
    git reset -q --hard
    run -0 sbxfs sync
    contains "$output" "is now undone"
    equals "$(cat a b ../mnt/a | xargs) $(changes)" "one one one job M a,M b,"
}

@test "nor is work lost if the draft of another mount had already let go of its own" {
    mkdir -p {a,b}/dir
    echo owner | tee a/dir/file >b/dir/file
    policy <<<'{mounts: {/a: {source: ./source/a, access: write}, /b: {source: ./source/b, access: write}}}'
    sbxfs run -s s --draft -- sh -c 'for top in /a /b; do echo job >$top/new; mv $top/dir $top/moved; done'
    kill_when "$IS_PLACED"
    for ((step = 1; $(find "$SBXFS_STATE_DIR"/*/sessions/*/draft -name new | wc -l) == 2; step++)); do
        run -137 interrupted $step 'kill -9 $PID' /run/build/sbxfs-review recover "$(dirname "$SBXFS_STATE_DIR"/*/sessions)"
    done
    layer=$(echo "$SBXFS_STATE_DIR"/*/sessions/*/draft/*/tree/new)
    top=$(tail -z -n 1 "${layer%/tree/new}/draft" | tr -d '\0')
    rm -r "$top/new" "$top/moved"
    run -0 sbxfs sync
    contains "$output" "its part is undone"
    equals "$(cat "$top/dir/file")" owner
    sbxfs apply s
    equals "$(cat {a,b}/{new,moved/file} | xargs)" "job owner job owner"
}

@test "close --force after a recovery that failed keeps the owner's old files" {
    echo one >removed
    commit_all
    echo uncommitted >>removed
    policy <<<'{mounts: {/w: {source: ./source, access: write}}}'
    sbxfs run -s s --draft -C /w -- sh -c 'rm removed; echo job >new'
    kill_when 'test -e new'
    git clean -fdq
    mount -o bind,ro "$PWD" "$PWD"
    run sbxfs close --force s
    contains "$output" "cannot undo"
    umount -l "$PWD"
    sbxfs sync
    equals "$(xargs <removed)" "one uncommitted"
}

@test "what the host writes to an old file or directory that is already set aside comes back" {
    mkdir dir
    echo one | tee a >z
    in_draft 'echo two | tee a >z; rmdir dir'
    disturb_when 'grep -q two a' 'echo host >>$(echo .sbxfs-apply-*-0.old)'
    equals "$status" 1
    contains "$output" "source/a changed during the apply"
    equals "$(cat a z | xargs)" "one host one"
    sbxfs discard s a
    disturb_when 'test ! -e dir' 'echo host >$(echo .sbxfs-apply-*-0.old)/file'
    equals "$status $(cat dir/file z | xargs)" "1 host one"
}

@test "a file that is put into a removed directory after a kill is named, and holds up nothing" {
    mkdir dir
    in_draft 'rmdir dir'
    kill_when "$IS_PLACED"
    echo host >"$(echo .sbxfs-apply-*-0.old)/file"
    run -0 sbxfs diff s
    contains "$output" "is not empty, and stays"
    equals "$(cat .sbxfs-apply-*-0.old/file)" host
}

@test "recovery leaves a directory the mode that the owner gave it after the kill" {
    mkdir dir
    in_draft 'chmod 775 dir'
    kill_when '[ $(stat -c %a dir) = 775 ]'
    chmod 700 dir
    sbxfs sync
    equals "$(stat -c %a dir)" 700
}

@test "root's apply opens up no directory that another user swaps in" {
    mkdir open private
    chmod 700 private
    echo one >z
    chown nobody . open
    in_draft 'chmod 777 open; echo two >z'
    disturb_when 'grep -q one .sbxfs-apply-*.old' 'setpriv --reuid=nobody sh -c "mv open was-open; mv private open"'
    equals "$status $(stat -c %a:%U open) $(cat z)" "1 700:root one"
    mv open private
    mv was-open open
    sbxfs apply s
    equals "$(stat -c %a open)" 777
}

@test "root's apply gives away no directory that another user puts under a temporary name" {
    mkdir -m 700 private
    echo secret >private/file
    chown nobody .
    in_draft 'mkdir new; chown nobody new'
    # Between making the directory and opening it there is no step to stop at.
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -o /dev/null -e trace=mkdirat -P "$PWD" \
        -e inject=mkdirat:signal=STOP:when=1 sbxfs apply s 2>"$T/errors" 3>&- &
    wait_for compgen -G '.sbxfs-apply-*.new'
    staged=$(echo .sbxfs-apply-*.new)
    as_user mv -T private "$staged"
    resume() { kill -CONT "$(pgrep -P $!)" 2>/dev/null; [[ ! -e /proc/$! ]]; }
    wait_for resume
    contains "$(<"$T/errors")" "cannot write"
    equals "$(stat -c %a:%U "$staged")" 700:root
}

@test "what an apply leaves in the draft survives a power cut" {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 64M "$T/disk"
    mkfs.ext4 -q "$T/disk"
    mkdir "$T/state"
    mount -o loop "$T/disk" "$T/state"
    chmod 700 "$T/state"
    sbxfs run -s s --draft -- sh -c 'echo job | tee taken >kept'
    sync -f "$T/state"
    sbxfs apply s taken
    # This commits the file system's journal, but writes no file's data. The copy is what a cut leaves.
    touch "$T/state/marker"
    sync "$T/state/marker"
    cp "$T/disk" "$T/after-cut"
    sbxfs stop
    umount -l "$T/state"
    mount -o loop "$T/after-cut" "$T/state"
    sbxfs apply s
    equals "$(cat taken kept | xargs)" "job job"
}
