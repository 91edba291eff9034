# Taking back an apply or a discard.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load drafts
load interrupts

records() { find "$SBXFS_STATE_DIR"/*/undo -maxdepth 2 -name record | sort; }

prepare() {
    mkdir dir old
    echo one | tee edited removed dir/file >old/moved
    ln -s edited link
    chmod 750 dir
    in_draft 'echo two >>edited; rm -r removed dir; echo flat >dir; mv old new; ln -sf dir link
        mkdir made; echo new >made/file'
    before=$(snapshot .) view=$(snapshot ../mnt) all=$(changes)
}

is_as_before() {
    equals "$(snapshot .)" "$before"
    equals "$(snapshot ../mnt)" "$view"
    equals "$(changes)" "$all"
}

@test "undo gives the source its files back, and the draft its work" {
    prepare
    setfattr -n user.note -v kept dir removed
    chown nobody dir edited
    sbxfs apply s
    touch -d 2001-01-01 ../built
    run -0 sbxfs undo
    equals "$output" "undid the apply of 7 changes; the work is in the draft of session s"
    is_as_before
    equals "$(getfattr --only-values -n user.note dir removed) $(stat -c %U dir edited | xargs)" "keptkept nobody nobody"
    [[ edited -nt removed ]]
    contains "$(sbxfs log -s s)" "undo: began, for the apply of session s"
    contains "$(sbxfs log -s s)" "undo: finished"
    run -1 sbxfs close s
    run -1 sbxfs undo
    equals "$output" "sbxfs: nothing to undo"
    equals "$(ls "$SBXFS_STATE_DIR"/*/undo)" ""
    sbxfs apply s
    equals "$(snapshot .)" "$view"
}

@test "undo goes back through applies and discards, and keeps what the session did between them" {
    as_ordinary_user
    as_user sh -c 'echo one | tee a b >c'
    in_draft 'echo two | tee -a a b >>c; mkdir -m 555 sealed'
    as_user sbxfs apply s a sealed
    equals "$(as_user stat -c %h a ../mnt/b | xargs)" "1 1"
    in_draft 'echo three | tee -a a >>b'
    as_user sbxfs apply s a
    as_user sbxfs discard s
    as_user sbxfs discard s
    in_draft 'echo four >d'
    run -0 as_user sbxfs undo --json
    equals "$output" '{"session":"s","command":"discard","undone":true,"changes":null,"branches":[],"conflicts":[]}'
    as_user sbxfs undo
    equals "$(xargs <a)" "one two"
    as_user sbxfs undo
    equals "$(cat ./* | xargs)" "one one one"
    equals "$(as_user cat ../mnt/{a,b,c,d} | xargs)" "one two three one two three one two four"
    equals "$(changes)" "M a,M b,M c,A d,A sealed/,"
}

@test "undo names what the owner has edited since, and changes nothing" {
    prepare
    sbxfs apply s
    cp -a . ../applied
    printf ONE | dd of=edited conv=notrunc status=none
    touch -r ../applied/edited edited
    echo owner | tee removed >made/$'odd\033'
    chmod +x dir
    rm link
    edited=$(snapshot .)
    run -1 sbxfs undo
    for line in "edited: changed" "removed: made" 'made/odd\x1b: made' "dir: changed" "link: removed"; do
        contains "$output" "source/$line on the host since"
    done
    equals "$(sbxfs undo --json 2>/dev/null | jq -c '[.undone, (.conflicts | length)]')" "[false,5]"
    equals "$(snapshot .)$(changes)" "$edited"

    # Only content and modes count, so the owner can take the edits back in any way.
    find . -mindepth 1 -delete
    cp -r ../applied/. .
    sbxfs undo
    is_as_before
}

@test "undo takes a merge apart" {
    seq 9 >file
    in_draft 'sed -i s/1/job/ file'
    sed -i s/9/host/ file
    sbxfs apply s
    sbxfs undo
    equals "$(xargs <file) $(xargs <../mnt/file)" "1 2 3 4 5 6 7 8 host job 2 3 4 5 6 7 8 9"
    sbxfs apply s
    equals "$(xargs <file)" "job 2 3 4 5 6 7 8 host"
}

@test "undoing a discard refuses where the session has worked since, and brings back commits" {
    echo one | tee a >b
    echo ignored >.gitignore
    commit_all
    in_draft 'echo two >>a; git commit -qam work; echo two >>b; echo two >ignored'
    sbxfs discard s
    in_draft 'echo later >>b; echo later >c; touch a; git status'
    run -1 sbxfs undo
    contains "$output" "source/b: changed in the draft since"
    equals "$(cat ../mnt/{a,b} | xargs)" "one one later"
    in_draft 'echo one >b'
    sbxfs undo
    equals "$(cat ../mnt/{a,b,c,ignored} | xargs)" "one two one two later two"
    equals "$(in_draft 'git log --format=%s; git status --short; git fsck' | xargs)" "work start M b ?? c"
}

@test "no other name or open descriptor can change what undo brings back" {
    echo one | tee linked open >moved
    ln linked ../other
    in_draft 'echo two | tee linked >open; mv moved renamed; echo job >twin; ln twin stays'
    exec 8>>open
    sbxfs apply s linked open renamed twin
    equals "$(stat -c %h ../other renamed ../mnt/stays | xargs)" "1 1 1"
    echo later | tee -a ../other ../mnt/stays >&8
    exec 8>&-
    sbxfs undo
    equals "$(cat ./* ../mnt/{twin,stays} | xargs)" "one one one job job later"
}

@test "undo works with the state on another file system, and for files too large to keep in a draft" {
    mount -t tmpfs tmpfs "$PWD"
    cd "$PWD"
    head -c 5M /dev/urandom >large
    mkdir many
    touch many/{1..70}
    prepare
    in_draft 'rm -r many; echo more >>large'
    view=$(snapshot ../mnt) all=$(changes)
    sbxfs apply s
    sbxfs undo
    is_as_before
    sbxfs apply s
    equals "$(snapshot .)" "$view"
}

@test "an apply of many removals sees the host's edit, and can be undone" {
    mkdir many
    seq 1100 | split -l 1 -a 4 -d - many/
    ln many/0900 ../other
    before=$(snapshot .)
    in_draft 'rm -r many'
    touch -r many/0500 ../time
    echo 999 >many/0500
    touch -r ../time many/0500
    run -1 sbxfs apply s
    contains "$output" "many/0500: the draft removed it, and the host changed it"
    echo 501 >many/0500
    sbxfs apply s
    echo later >../other
    equals "$(ls -A)" ""
    sbxfs undo
    equals "$(snapshot .)$(ls -A ../mnt)" "$before"
}

@test "undo removes the branch of an apply unless it has moved or is checked out" {
    echo one >a
    commit_all
    in_draft 'echo two >>a; git commit -qam work'
    sbxfs apply --branch job s
    tip=$(git rev-parse job)
    git branch -f job main
    run -1 sbxfs undo
    contains "$output" "source: the branch job has moved"
    git branch -f job "$tip"
    git worktree add -q ../tree job
    run -1 sbxfs undo
    contains "$output" "the branch job is checked out"
    git worktree remove ../tree
    run -0 sbxfs undo
    contains "$output" "removed branch job in $PWD"
    equals "$(git branch --format='%(refname:short)')" main
    run -1 sbxfs close s

    sbxfs apply --branch job s
    sbxfs close s
    run -1 sbxfs undo
    contains "$output" "the branch job is all that is left"
    sbxfs undo --forget
    equals "$(git rev-parse job) $(records)" "$tip "
}

@test "the work of a closed session goes only into a draft that is named" {
    echo one >a
    sbxfs run -s s --draft -- sh -c 'echo two >>a'
    sbxfs apply s
    sbxfs close s
    run -1 sbxfs undo
    contains "$output" "session s was closed since its apply"
    sbxfs run -s s --draft -- true
    run -1 sbxfs undo
    contains "$output" "sbxfs undo --into s"
    sbxfs run -s direct -- true
    run -1 sbxfs undo --into direct
    equals "$(xargs <a)" "one two"
    sbxfs undo --into s
    equals "$(cat a) $(sbxfs run -s s -- cat a | xargs)" "one one two"
}

@test "a pinned draft gets its work back over the same snapshot" {
    echo one | tee a b >c
    commit_all
    job() { sbxfs run -q -s s --draft --pin -- bash -ec "$1"; }
    job 'echo job >>a; git commit -qam job; echo job >>b; echo job >new'
    echo host >>c
    git commit -qam host
    sbxfs apply s
    job 'rm new; echo later >later'
    sbxfs discard s
    sbxfs undo
    sbxfs undo
    equals "$(cat ./* | xargs)" "one one one host"
    equals "$(job 'cat *; git log --format=%s; git status --short; git fsck' | xargs)" \
        "one job one job one later job start M b ?? later"
    equals "$(changes)" "M a,M b,A later,"
}

@test "undo does not take back an update" {
    echo one | tee a b >c
    commit_all
    job() { sbxfs run -q -s s --draft --pin -- bash -ec "$1"; }
    job 'echo job >>a; rm b; echo job >new'
    sbxfs apply s
    echo host >>c
    git commit -qm host c
    sbxfs update s
    sbxfs undo
    equals "$(git status --short)$(changes)" "M a,D b,A new,"
    view='cat *; git log --format=%s; git status --short'
    equals "$(job "$view" | xargs)" "one job one host job host start M a D b ?? new"
    sbxfs update s
    equals "$(job "$view" | xargs)" "one job one host job host start M a D b ?? new"
    sbxfs apply s
    equals "$(cat ./* | xargs)" "one job one host job"
}

@test "a draft that has been pinned since keeps that pin, unless two lots of commits would mix" {
    echo one | tee a >b
    commit_all
    job() { sbxfs run -q -s s --draft -- bash -ec "$1"; }
    job 'echo job >>a; echo job | tee kept >gone'
    sbxfs apply s
    job 'rm gone; git add -A; git commit -qm job'
    sbxfs undo
    equals "$(echo *) $(changes)" "a b M a,A kept,"
    equals "$(job 'ls; git status --short; git log --format=%s' | xargs)" "a b kept job start"

    sbxfs discard s
    git commit -qm host --allow-empty
    job 'git tag later'
    run -1 sbxfs undo
    contains "$output" "refs/tags/later: git in the draft has been used on another commit"
}

@test "records are few, expire, and are refused if they are damaged or newer" {
    for n in {1..21}; do
        in_draft "echo $n >file"
        sbxfs apply s
    done
    equals "$(records | wc -l)" 20
    last=$(records | tail -n 1)
    sed -i '1s/ 1$/ 2/' "$last"
    for flag in --json --forget; do
        run -1 sbxfs undo $flag
        contains "$output" "a newer sbxfs made the undo record"
    done
    sed -i '1s/ 2$/ 1/' "$last"
    echo spoilt >>"${last%record}files/0"
    run -1 sbxfs undo
    contains "$output" "was changed or removed, so nothing was undone"
    truncate -s 20 "$last"
    run -1 sbxfs undo
    contains "$output" "is damaged"
    sbxfs undo --forget
    touch -d '8 days ago' "$SBXFS_STATE_DIR"/*/undo/*/record
    run -1 sbxfs undo
    contains "$output" "more than 7 days ago"
    equals "$(cat file)" 21
}

@test "on a full disk, undo works or changes nothing, and discard frees the room" {
    mount --mkdir -t tmpfs -o mode=700,size=3M,nr_inodes=400 tmpfs "$SBXFS_STATE_DIR"
    prepare
    sbxfs apply s edited dir new
    applied=$(snapshot .) left=$(changes) failures=0
    # This disk is too small for a reserve. Each try has one more inode.
    mkdir "$SBXFS_STATE_DIR/other"
    touch "$SBXFS_STATE_DIR"/other/{1..400} 2>/dev/null || true
    until sbxfs undo 2>"$T/errors"; do
        contains "$(<"$T/errors")" "No space left"
        equals "$(snapshot .) $(changes)" "$applied $left"
        rm "$SBXFS_STATE_DIR/other/$((++failures))"
    done
    ((failures > 10))
    is_as_before
    equals "$(stat -c %h old/moved ../mnt/{new/moved,edited,made/file} | xargs)" "1 1 1 1"
    run -0 sbxfs discard s
    contains "$output" "this discard cannot be undone"
    equals "$(changes)$(ls "$SBXFS_STATE_DIR"/*/undo)" ""
}

@test "a long undo shows its progress on a terminal" {
    prepare
    sbxfs apply s
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
    run -0 script -qec "interrupt 6 'sleep 0.6' sbxfs undo" /dev/null
    contains "$output" "restoring files: "
    contains "$output" $'\r\033[Kundid the apply'
}

# usage: kill_at_each_step COMMAND...   One of the test's two functions follows each kill.
# STRIDE=1 leaves no step out.
kill_at_each_step() {
    local step status stride=${STRIDE:-15}
    ! is_sanitized || stride=$((stride + 4))
    for ((step = 1 + ${SEED:-0} % stride; ; step += stride)); do
        status=0
        interrupted $step 'kill -9 $PID' sbxfs "$@" >/dev/null || status=$?
        ((status != 99)) || break
        equals $status 137
        sbxfs sync 2>/dev/null
        equals "$(snapshot ../mnt)" "$view"
        if [[ $(snapshot .) == "$before" ]]; then on_old_source; else on_applied_source; fi
    done
}

@test "an undo that is killed at any step has happened or can be repeated" {
    prepare
    on_old_source() {
        equals "$(changes) $(records | wc -l)" "$all $count"
        sbxfs apply s "${paths[@]}" >/dev/null
        finished=$((finished + 1))
    }
    on_applied_source() {
        equals "$(snapshot .) $(changes)" "$applied $left"
        undone=$((undone + 1))
    }
    for words in "" "edited dir"; do
        read -ra paths <<<"$words"
        undone=0 finished=0 count=0
        sbxfs apply s "${paths[@]}"
        applied=$(snapshot .) left=$(changes)
        kill_at_each_step undo
        ((undone > 0 && finished > 0))
        is_as_before
    done
    contains "$(sbxfs log -s s)" "recover: the interrupted undo was cancelled"
}

@test "a discard and its undo that are killed at any step lose nothing" {
    prepare
    stride=${STRIDE:-7}
    for ((step = 1 + ${SEED:-0} % stride, killed = 1; killed; step += stride)); do
        run interrupted $step 'kill -9 $PID' sbxfs discard s
        killed=$((status != 99))
        [[ -z $(changes) ]] || sbxfs discard s
        run interrupted $step 'kill -9 $PID' sbxfs undo
        [[ -n $(changes) ]] || sbxfs undo
        is_as_before
    done
    ((step > 2 * stride))
}

@test "an apply that is killed and then finished can be undone" {
    mkdir many
    touch many/{1..70}
    prepare
    in_draft 'rm -r many'
    view=$(snapshot ../mnt) all=$(changes) finished=0
    on_old_source() { equals "$(changes)$(records 2>/dev/null)" "$all"; }
    on_applied_source() {
        sbxfs undo >/dev/null
        is_as_before
        finished=$((finished + 1))
    }
    STRIDE=${STRIDE:-23} kill_at_each_step apply s many edited dir new
    ((finished > 0))
}

@test "undoing random applies brings back each source, and changes nothing that the job sees" {
    local cases=${CASES:-25}
    as_ordinary_user
    mount_draft
    as_user python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/random_undo.py" $((${SEED:-0} * cases)) "$cases"
}

@test "the same holds for a pinned draft" {
    mount_draft
    python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/random_undo.py" $((1000 + ${SEED:-0} * 25)) 25 \
        sbxfs run -s s --draft --pin -- true
}
