# Taking a draft's changes into the source, or dropping them.
load drafts

@test "apply takes everything, and the draft then follows the host again" {
    mkdir dir
    echo one | tee edited gone >dir/moved
    echo secret >dir/.env
    inode=$(stat -c %i dir/moved)
    in_draft 'echo two >edited; rm gone; mv dir folder; mkdir -m 750 empty; ln -s edited link'
    run -1 sbxfs close s
    contains "$output" "was not applied"
    run -0 sbxfs apply s
    equals "$output" "applied 6 changes"
    equals "$(find . -mindepth 1 | sort | xargs)" \
        "./edited ./empty ./folder ./folder/.env ./folder/moved ./link"
    equals "$(cat link) $(stat -c %a empty) $(stat -c %i folder/moved)" "two 750 $inode"
    echo three >edited
    equals "$(in_draft 'cat edited')$(changes)" three
    sbxfs close s
}

@test "apply takes the chosen paths, and the draft keeps the rest" {
    mkdir -p src dir
    echo one | tee src/a src/b >dir/c
    echo other >dir/d
    in_draft 'echo two | tee src/a src/b; mkdir -p new/deep; echo x | tee new/deep/{e,f}; mv dir folder' >/dev/null
    before=$(snapshot ../mnt)
    (cd src && sbxfs apply -p .. s a ../new/deep/e ../folder/c)
    equals "$(cat src/* | xargs) $(echo new/*/* folder/* dir/*)" "two one new/deep/e folder/c dir/d"
    equals "$(snapshot ../mnt)" "$before"
    equals "$(changes)" "R dir/d folder/d,A new/deep/f,M src/b,"
    run -1 sbxfs close s
    sbxfs apply s
    equals "$(snapshot .)" "$before"
}

@test "apply leaves .git and ignored files in the draft, and takes ignored ones by name" {
    echo '*.o' >.gitignore
    commit_all
    head=$(git rev-parse HEAD)
    in_draft 'mkdir src; echo x | tee src/a.{c,o} b.o; git add src; git commit -qm work' >/dev/null
    run -0 sbxfs apply s
    contains "$output" "left out: .git"
    contains "$output" "b.o, src/a.o"
    equals "$(git rev-parse HEAD) $(echo ./* src/*)" "$head ./src src/a.c"
    equals "$(in_draft 'git log -1 --format=%s; git status --short; cat b.o src/*' | xargs)" "work x x x"
    sbxfs apply s b.o
    equals "$(cat b.o)" x
    run -1 sbxfs close s
    sbxfs apply --branch work s
    sbxfs close s
}

@test "what the host changed meanwhile is merged: lines, modes and renames" {
    seq 20 | tee file renamed >same
    in_draft 'sed -i s/^2$/draft/ file; mv renamed moved; echo draft >>moved; echo both >>same'
    sed -i s/^10$/host/ file renamed
    chmod +x file
    echo both >>same
    sbxfs apply s
    equals "$(grep -hv '^[0-9]' file moved same | xargs)" "draft host host draft both"
    [[ -x file && ! -e renamed ]]
    same_trees . ../mnt
}

@test "a conflict names every file and changes nothing" {
    mkdir dir
    seq 20 | tee lines removed edited renamed >clean
    printf '\0' >binary
    in_draft 'echo draft | tee -a lines edited clean binary added; rm -r removed dir; mv renamed moved; : >dir' >/dev/null
    echo host | tee -a lines removed binary added dir/new >/dev/null
    rm edited renamed
    source=$(snapshot .) draft=$(sbxfs sync && snapshot ../mnt)
    run -1 sbxfs apply s
    equals "$(sed -n 's/^sbxfs: conflict: \([a-z]*\):.*/\1/p' <<<"$output" | xargs)" \
        "added binary dir edited lines moved removed"
    equals "$(snapshot .)" "$source"
    equals "$(snapshot ../mnt)" "$draft"
    contains "$(sbxfs diff --stat s 2>&1)" "(conflict)"

    sbxfs discard s added binary dir edited moved removed
    in_draft 'cat lines' >lines
    sbxfs apply s
    equals "$(tail -qn 1 added clean lines | xargs)" "host draft draft"
}

@test "a large file applies if the host left it alone, and conflicts even on a disguised edit" {
    truncate -s 5M left edited
    in_draft 'echo draft | tee -a left edited' >/dev/null
    touch -r edited "$T/time"
    printf x | dd of=edited conv=notrunc status=none
    touch -r "$T/time" edited
    run -1 sbxfs apply s
    contains "$output" "conflict: edited: both changed it, and it is too large"
    sbxfs apply s left
    equals "$(tail -c 6 left)" draft
}

@test "a directory that the draft removed stays for the files that the host added" {
    mkdir dir lost
    echo one >dir/old
    in_draft 'rm -r dir; echo new >lost/new'
    echo two >dir/new
    rmdir lost
    sbxfs apply s
    equals "$(echo ./*/*)" "./dir/new ./lost/new"
}

@test "apply follows no symlink, whether the draft or the host made it" {
    mkdir "$T/outside" swapped replaced
    echo safe >"$T/outside/file"
    outside=$(snapshot "$T/outside")
    echo one >replaced/file
    ln -s "$T/outside" was-link
    ln -s "$T/outside/file" was-file-link
    in_draft "echo evil >swapped/file; rm -r replaced was-*; ln -s $T/outside replaced
        mkdir was-link; echo evil | tee was-link/file >was-file-link"
    rmdir swapped
    ln -s "$T/outside" swapped
    run -1 sbxfs apply s
    contains "$output" "conflict: swapped/: the draft has files in it, and on the host it is no directory"
    sbxfs apply s replaced was-link was-file-link
    [[ -L replaced && ! -L was-link && ! -L was-file-link ]]
    equals "$(cat was-link/file was-file-link | xargs)" "evil evil"
    equals "$(snapshot "$T/outside")" "$outside"
}

@test "apply is refused while the session writes a file, and works afterwards" {
    mount_draft
    exec {writer}>../mnt/log
    run -1 sbxfs apply s {writer}>&-
    contains "$output" "open for writing"
    echo line >&$writer
    exec {writer}>&-
    sbxfs apply s
    equals "$(cat log)" line
}

@test "a running session goes on in a directory that is applied under it, and cannot apply itself" {
    mkfifo "$T/go"
    sbxfs run -s s --draft -- sh -c 'mkdir -p new/deep && cd new/deep && echo one >first &&
        echo ready && read -r _ && echo two >second && ls && sbxfs apply s' <"$T/go" >"$T/out" 2>&1 3>&- &
    exec {go}>"$T/go"
    wait_for grep -q ready "$T/out"
    sbxfs apply s
    echo >&$go
    wait $! || true
    contains "$(xargs <"$T/out")" "ready first second sbxfs: a session cannot review a draft"
    equals "$(ls new/deep) $(changes)" "first A new/deep/second,"
}

@test "a failure half way leaves the source and the draft as they were" {
    mkdir full
    mount -t tmpfs -o size=64k tmpfs full
    echo one | tee a >z
    in_draft 'echo two | tee a >z; head -c 1M /dev/zero >full/big'
    source=$(snapshot .)
    run -1 sbxfs apply s
    contains "$output" "full/big: No space left on device"
    equals "$(snapshot .)" "$source"

    mount --bind z z
    run -1 sbxfs apply s a z
    contains "$output" "source/z: Device or resource busy"
    umount z
    equals "$(snapshot .)" "$source"
    equals "$(changes)" "M a,A full/big,M z,"
}

@test "discard drops chosen changes or all, and brings back what was removed" {
    mkdir dir moved
    echo one | tee a b dir/c dir/d >moved/e
    source=$(snapshot .)
    in_draft 'echo two | tee a b >new; rm -r dir; mv moved there'
    run -0 sbxfs discard s a dir/c there
    equals "$(in_draft 'cat a b dir/* moved/e' | xargs)" "one two one one"
    equals "$(changes)" "M b,D dir/d,A new,"
    sbxfs discard s
    equals "$(snapshot ../mnt)" "$source"
    equals "$(snapshot .)" "$source"
    sbxfs close s
}

@test "a source without hard links, such as rclone, takes many files" {
    mkdir "$T/backing"
    echo one >"$T/backing/file"
    rclone mount --config /dev/null --vfs-cache-mode writes --vfs-write-back 0 \
        "$T/backing" "$PWD" 2>/dev/null 3>&- &
    wait_for test -e "$PWD/file"
    cd "$PWD"
    in_draft 'echo two >file; mkdir many; seq 70 | split -l 1 - many/'
    sbxfs apply s
    same_trees . ../mnt
    equals "$(cat file) $(cat many/* | wc -l) $(changes)" "two 70 "
}

@test "hard links stay linked in what an apply leaves in the draft" {
    echo one | tee other >file
    ln file twin
    in_draft 'echo two | tee -a file >other; echo new >a; ln a b'
    sbxfs apply s other
    equals "$(in_draft 'echo more >>b; cat twin a; stat -c %h file a' | xargs)" "one two new more 2 2"
    sbxfs discard s file
    equals "$(in_draft 'cat twin; stat -c %h twin' | xargs)" "one 2"
}

@test "close refuses while the file that replaced a directory is not applied" {
    mkdir dir
    echo one >dir/file
    in_draft 'rm -r dir; echo two >dir'
    run -0 sbxfs apply s dir/file
    contains "$output" "1 more in the draft"
    run -1 sbxfs close s
    sbxfs apply s
    equals "$(cat dir)" two
    sbxfs close s
}

@test "an applied file keeps the host's access list, and gets none from the session" {
    echo one >shared
    setfacl -m u:daemon:r shared
    in_draft 'echo two | tee shared >new; setfacl -m u:nobody:r shared new; setfattr -n user.note -v x new'
    contains "$(getfacl ../mnt/new)" user:nobody
    sbxfs apply s
    equals "$(getfacl shared new | grep '^user:[a-z]')" user:daemon:r--
    equals "$(cat shared) $(getfattr --only-values -n user.note new)" "two x"
}

@test "close --force drops a draft" {
    sbxfs run -s s --draft -- sh -c 'echo unique-text >new'
    run -1 sbxfs close s
    grep -rqx unique-text "$SBXFS_STATE_DIR"
    sbxfs close --force s
    run -1 grep -rqx unique-text "$SBXFS_STATE_DIR" .
}

@test "an ordinary user applies files and directories that nobody may read or write" {
    mkdir locked
    chmod 555 locked
    as_ordinary_user
    in_draft 'chmod 755 locked; echo one >locked/new; chmod 555 locked
        mkdir shut; echo two >shut/file; echo three >kept; chmod 0 shut/file shut kept'
    contains "$(as_user sbxfs diff s)" +two
    as_user sbxfs apply s locked shut
    equals "$(cat locked/new shut/file | xargs)" "one two"
    equals "$(stat -c %a:%U locked shut shut/file | xargs)" "555:nobody 0:nobody 0:nobody"
    equals "$(changes)" "A kept,"
}

@test "root's apply gives files to the profile's user, and makes none set-id" {
    echo one >tool
    commit_all
    chown -R nobody:nogroup .
    chmod 4755 tool
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {s: {user: nobody}}}'
    sbxfs run -s s --draft -C /w -- sh -c 'echo two >>tool; mkdir dir; echo new >dir/new; git commit -qam work'
    sbxfs apply --branch work s
    sbxfs apply s
    equals "$(find . ! -user nobody)$(stat -c %a tool) $(cat dir/new)" "755 new"
    equals "$(sbxfs run -s s -C /w -- sh -c 'git add dir && git commit -qm more && git log --format=%s' | xargs)" \
        "more work start"
}

@test "a draft or a journal of a newer format is refused untouched" {
    sbxfs run -s s --draft -- sh -c 'echo new >new'
    manifest=$(echo "$SBXFS_STATE_DIR"/*/sessions/*/draft/*/draft)
    sed -i '1s/ 2$/ 3/' "$manifest"
    layer=$(snapshot "${manifest%/*}")
    for command in diff apply discard; do
        run -1 sbxfs $command s
        contains "$output" "has format 3"
    done
    equals "$(snapshot "${manifest%/*}")" "$layer"
    sed -i '1s/ 3$/ 2/' "$manifest"

    journal=${manifest%/sessions/*}/review.journal
    echo 'sbxfs review 2' >"$journal"
    run -1 sbxfs apply s
    contains "$output" "a newer sbxfs left an apply unfinished"
    equals "$(cat "$journal")$(ls)" "sbxfs review 2"
    rm "$journal"
    sbxfs apply s
}

# usage: check_random SEED
# Applies random paths of a random draft. That may never change what the draft shows.
check_random() {
    local ops=(random-ops -x link -x mkfifo -x mksocket -x chown -x open-path -x map -x fsync) path view
    mkdir ../plain
    random_ops() { "${user[@]}" "${ops[@]}" "$@"; }
    (($1 % 2)) || as_ordinary_user
    random_ops -s "$1" -n 1000 ../plain .
    chmod -R u+rX . ../plain
    mount_draft
    random_ops -s "$(($1 + 100))" -n 500 ../plain ../mnt
    chmod -R u+rwX ../plain
    in_draft 'chmod -R u+rwX .'
    view=$(snapshot ../plain)
    RANDOM=$1
    for _ in 1 2 3 4; do
        path=$("${user[@]}" sbxfs diff --name-status s | awk -v n="$RANDOM" '{ all[NR] = $NF } END { if (NR) print all[n % NR + 1] }')
        [[ -n $path ]] || break
        "${user[@]}" sbxfs apply s "./$path" || contains "$("${user[@]}" sbxfs apply s "./$path" 2>&1)" "replaced this directory"
        equals "$(in_draft "$(declare -f snapshot); snapshot .")" "$view"
    done
    "${user[@]}" sbxfs apply s
    equals "$(snapshot .)" "$view"
    equals "$(changes)" ""
}

@test "a random draft, applied path by path, gives what the same steps give in a directory" {
    check_random $((2 * ${SEED:-1} + 1))
}

@test "an ordinary user's random draft does too" {
    check_random $((2 * ${SEED:-1}))
}

@test "a file that only resembles a removed one gets neither its content nor the host's edit of it" {
    mkdir current v1
    for name in v1/conf current/conf old; do { echo "$name"; seq 20; } >$name; done
    in_draft 'rm -r v1; mv current v2; mkdir current; echo fresh >current/conf'
    contains "$(changes)" "R v1/conf v2/conf"
    sbxfs apply s
    equals "$(head -qn 1 v2/conf current/conf | xargs)" "current/conf fresh"

    in_draft 'sed s/old/new/ old >new; rm old'
    equals "$(changes)" "R old new,"
    echo host >>old
    run -1 sbxfs apply s
    contains "$output" "conflict: old: the draft removed it, and the host changed it"
    sbxfs apply s new
    equals "$(tail -qn 1 new old | xargs)" "20 host"
}

@test "a change of times is no conflict, whatever a file's size, and nor is an earlier partial apply" {
    for name in edited removed replaced renamed touched linked; do head -c 5M /dev/urandom >$name; done
    truncate -s 3G sparse
    ln linked twin
    in_draft 'echo draft | tee -a edited sparse linked >replaced; rm removed; mv renamed moved
        touch touched; chmod +x twin'
    touch edited removed replaced renamed sparse
    echo host >>touched
    sbxfs apply s twin
    sbxfs apply s
    equals "$(tail -qc 6 edited sparse linked replaced | xargs) $(tail -c 5 touched)" \
        "draft draft draft draft host"
    [[ ! -e removed && ! -e renamed && -s moved ]]
}

@test "a file too large for a checksum counts as changed when its times have" {
    head -c 257M /dev/zero >huge
    in_draft 'rm huge'
    equals "$(changes)" "D huge,"
    touch huge
    run -1 sbxfs apply s
    contains "$output" "conflict: huge"
}

@test "apply and discard leave notes in the audit log, also when the session has filled it" {
    echo one | tee a b >c
    commit_all
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {s: {limits: {audit: 64K}}}}'
    sbxfs run -s s --draft -C /w -- sh -c 'echo two | tee a b >c; git commit -qam work
        for i in $(seq 1500); do : >junk$i; done'
    run ! sbxfs run -s s -- true
    contains "$output" "is full"
    sbxfs apply --branch work s
    sbxfs apply s a
    echo host >b
    run -1 sbxfs apply s b
    sbxfs discard s b
    sbxfs apply s junk{1..1200} >/dev/null
    sbxfs discard s
    sbxfs log -s s --json | jq -r 'select(.action == "apply" or .action == "discard") |
        "\(.action) \(.path // .detail)"' >"$T/notes"
    equals "$(grep -v junk "$T/notes")" "apply made branch work at $(git rev-parse work) in $PWD
apply began, for 1 path
apply /w/a
apply finished
discard began, for 1 path
discard /w/b
discard finished
apply began, for 1200 paths, of which 1000 follow
apply finished
discard began, for the whole draft
discard finished"
    equals "$(grep -c '^apply /w/junk' "$T/notes")" 1000
}

@test "a replaced file does not inherit its directory's default access list, as a new one does" {
    echo one >private
    chmod 640 private
    setfacl -d -m u:daemon:r .
    in_draft 'echo two | tee private >new'
    sbxfs apply s
    lacks "$(getfacl private)" daemon
    contains "$(getfacl new)" user:daemon
}

@test "a renamed file keeps the host's owner, whatever the session gave it" {
    echo one >file
    in_draft 'chown daemon:daemon file; mv file renamed'
    sbxfs apply s
    equals "$(stat -c %U:%G renamed)" root:root
}

@test "apply does not read the holes of a sparse file" {
    in_draft 'echo start >sparse; truncate -s 8T sparse; echo end >>sparse'
    timeout 60 sbxfs apply s
    equals "$(head -c 5 sparse) $(tail -c 4 sparse)" "start end"
    in_draft 'printf x | dd of=sparse bs=1 seek=4T conv=notrunc status=none'
    timeout 60 sbxfs apply s
    equals "$(dd if=sparse bs=1 skip=4T count=1 status=none)" x
}
