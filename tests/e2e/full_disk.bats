# When the state's disk is full, every command that can free space still works.
load common

setup() {
    common_setup
    echo one >small
    mkdir "$SBXFS_STATE_DIR"
    user=()
}

sbx() { "${user[@]}" sbxfs "$@"; }
job() { sbx run -q --draft -s job -- sh -c "$1"; }
free_of() { stat -f -c "$1" "$SBXFS_STATE_DIR"; }
reserved() { find "$SBXFS_STATE_DIR/reserve" -name '[0-9]*' | wc -l; }
changes() { sbx diff --name-status job | xargs; }

use_tmpfs() { mount -t tmpfs -o "mode=700,$1" tmpfs "$SBXFS_STATE_DIR"; }

use_ext4() {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 40M "$T/image"
    mkfs.ext4 -q -m 0 "$@" "$T/image"
    mount -o loop "$T/image" "$SBXFS_STATE_DIR"
    chmod 700 "$SBXFS_STATE_DIR"
}

# usage: filling bytes|inodes   Prints a script that fills the disk from the current directory.
filling() {
    if [[ $1 == bytes ]]; then
        echo 'cat /dev/zero >>huge; n=0; while head -c 1K /dev/zero >>$$.$((n += 1)); do :; done'
    else
        echo 'n=0; while true >$$.$((n += 1)); do :; done'
    fi
}

# Takes the last room, such as what the end of a run gave back.
top_up() {
    mkdir -p "$SBXFS_STATE_DIR/other"
    (cd "$SBXFS_STATE_DIR/other" && sh -c "$(filling "$1")") 2>/dev/null || true
    run ! sh -c 'head -c 64K /dev/zero >"$1/other/last.$$"' - "$SBXFS_STATE_DIR"
}

# usage: fill bytes|inodes running|stopped   The job changes `small`, and fills the disk with `junk`.
fill() {
    rm -rf "$SBXFS_STATE_DIR/other"
    mkdir "$SBXFS_STATE_DIR/other"
    job "echo work >>small; mkdir -p junk && cd junk && { $(filling "$1"); }" 2>/dev/null || true
    [[ $2 == running ]] || sbx stop
    top_up "$1"
}

has_room() { (($(free_of '%a * %S') > 8 << 20 && $(free_of %d) > 200)); }

# Each command meets a disk that is full again.
every_command_works() {
    local state
    for state in running stopped; do
        echo "the workspace is $state"
        fill "$1" $state
        contains "$(sbx sessions)" job
        contains "$(sbx log -s job)" small
        contains "$(changes)" "M small"

        [[ $state == running ]] || sbx stop
        top_up "$1"
        sbx apply job small
        equals "$(tail -n 1 small)" work

        [[ $state == running ]] || sbx stop
        top_up "$1"
        sbx log --clear -s job
        lacks "$(sbx log -s job)" junk

        fill "$1" $state
        sbx discard job junk
        equals "$(changes)" "M small"
        has_room

        fill "$1" $state
        job 'rm -r junk'
        wait_for has_room

        fill "$1" $state
        sbx discard job
        equals "$(changes)" ""
        has_room

        fill "$1" $state
        sbx close --force job
        has_room
        sbx stop
        lacks "$(sbx sessions)" job
        echo one >small
    done
}

@test "each command frees space when the blocks have run out, again and again" {
    use_ext4
    every_command_works bytes
}

@test "each command frees space when the inodes have run out, again and again" {
    use_ext4 -N 600
    every_command_works inodes
}

@test "the same holds for an ordinary user" {
    use_ext4
    give_to_user
    user=(as_user)
    every_command_works bytes
}

@test "jobs that keep filling the disk do not use up the owner's room" {
    use_tmpfs size=16M
    sbxfs run -- true
    whole=$(reserved)
    for _ in 1 2 3; do
        sbxfs run -q -- sh -c "cd && { $(filling bytes); }" 2>/dev/null || true
        top_up bytes
    done
    run -125 sbxfs run -- touch new
    equals "$(reserved)" $((whole * 3 / 4))
    sbxfs log --clear -s default
    sbxfs close default
    sbxfs run -- touch new
    equals "$(reserved)" "$whole"
}

@test "a session that grabs all room as it comes free can be closed" {
    use_tmpfs size=16M
    for state in running stopped; do
        rm -f full
        sbxfs run -q -s greedy -- sh -c 'while :; do cat /dev/zero >>~/huge || : >full; done' 2>/dev/null 3>&- &
        wait_for test -e full
        for _ in {1..20}; do sbxfs log --clear -s greedy || true; done
        (($(reserved) >= 512 / 16))
        [[ $state == running ]] || { sbxfs stop && top_up bytes; }
        sbxfs close --force greedy
        has_room
        sbxfs stop
        lacks "$(sbxfs sessions)" greedy
    done
}

@test "a caller that stays connected can run a command and close a session, with keys" {
    use_tmpfs size=16M
    for request in '"op":"exec","argv":["rm","-r","junk"]' '"op":"session.close","force":true'; do
        coproc CTL { sbxfs ctl 3>&-; }
        caller=$CTL_PID input=${CTL[1]}
        echo '{"id":"1","op":"status"}' >&"$input"
        read -r <&"${CTL[0]}"
        fill bytes running
        echo "{\"id\":\"2\",\"session\":\"job\",\"idempotency_key\":\"$caller\",$request}" >&"$input"
        read -r reply <&"${CTL[0]}"
        contains "$reply" '"ok":true'
        has_room
        exec {input}>&-
        wait "$caller"
    done
}

@test "a running workspace closes a session even when the reserve is gone" {
    use_ext4
    fill bytes running
    rm -r "$SBXFS_STATE_DIR/reserve"
    top_up bytes
    sbxfs close --force job
    has_room
}

@test "a workspace that needs new files to start borrows the room" {
    use_tmpfs size=16M
    sbxfs run -s other -- true
    folder=$(sbxfs status --json | jq -r .state)
    top_up bytes
    sbxfs stop
    rm "$folder"/*-shm
    top_up bytes
    contains "$(sbxfs sessions)" other
}

@test "records that a full disk held back are written when the workspace ends" {
    use_tmpfs size=16M
    mkdir "$T/mnt"
    mount.fuse.sbxfs "$PWD" "$T/mnt"
    sbxfs log >/dev/null
    top_up bytes
    mkdir "$T/mnt/meanwhile"
    sbxfs stop
    contains "$(sbxfs log)" meanwhile
}

@test "clearing a log that is larger than the reserve gives its room back" {
    use_tmpfs size=16M
    sbxfs run -s calm -- touch kept
    sbxfs run -s noisy -- true
    folder=$(sbxfs status --json | jq -r .state)
    sbxfs stop
    for _ in {1..10}; do
        sqlite3 "$folder/audit.db" "INSERT INTO records SELECT NULL, id, '', 0, 0, 0, 1, 0, 'write',
            printf('%200d', value), '', '' FROM sessions, generate_series(1, 4000) WHERE name = 'noisy'"
    done
    sbxfs sessions
    top_up bytes
    sbxfs log --clear -s noisy
    has_room
    contains "$(sbxfs log -s calm)" kept
}

@test "a large disk gets a reserve of 32 MiB in the background" {
    sbxfs run -- true
    sbxfs stop
    equals "$(reserved) $(cat "$SBXFS_STATE_DIR"/reserve/* | wc -c)" "512 $((32 << 20))"
}

@test "a first reserve does not take the last room of a disk" {
    use_tmpfs size=16M
    head -c 14M /dev/zero >"$SBXFS_STATE_DIR/other"
    sbxfs run -- true
    test ! -e "$SBXFS_STATE_DIR/reserve"
    rm "$SBXFS_STATE_DIR/other"
    sbxfs run -- true
    (($(reserved) > 0))
}

@test "requests compare, discard and apply a draft on a full disk" {
    use_tmpfs size=32M
    fill bytes running
    contains "$(sbx ctl '{"op":"draft.diff","session":"job","paths":["small"]}')" '"path":"small"'
    sbx ctl '{"op":"draft.apply","session":"job","paths":["small"],"idempotency_key":"k"}'
    lacks "$(changes)" small
    top_up bytes
    sbx ctl '{"op":"draft.discard","session":"job"}'
    equals "$(changes)" ""
}
