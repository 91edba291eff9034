# A checkpoint, rewind or fork that is killed, or finds the disk full, at any step.
# STRIDE=1 tries every step.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load checkpoints
load interrupts

# Checkpoint "old" and the draft differ in every kind of step that a rewind takes.
prepare() {
    mkdir dir
    echo one | tee edited removed >dir/file
    in_draft 'echo two >>edited; mkdir -p made/dir many; seq 33 | (cd many && split -l 1)
        ln edited link; seq 40000 >large'
    sbxfs checkpoint s old
    old=$(state_of s)
    in_draft 'echo three >>link; rm removed large; mv dir moved; rm -r made; echo flat >made; chmod 700 .'
    new=$(state_of s)
}

state_of() {
    if [[ $1 == s ]]; then
        snapshot ../mnt
    else
        sbxfs run -q -s "$1" -- bash -c "$(declare -f snapshot); snapshot ."
    fi | grep -v '\./\.sbx'
    changes "$1"
}

has_session() { sbxfs sessions --json | jq -e --arg name "$1" 'any(.items[]; .session == $name)' >/dev/null; }

# usage: each_step STRIDE ACTION CHECK COMMAND...   CHECK follows each run, and sees its $status.
each_step() {
    local step stride=$1
    ! is_sanitized || stride=$((stride * 3 + 1))
    for ((step = 1; ; step += stride)); do
        status=0
        interrupted $step "$2" "${@:4}" >/dev/null || status=$?
        ((status != 99)) || break
        echo "step $step: $status"
        "$3"
    done
}

KILL='kill -9 $PID'
FILL='cat /dev/zero >"$SBXFS_STATE_DIR/filler" 2>/dev/null; true'

use_small_disk() {
    mkdir "$SBXFS_STATE_DIR"
    mount -t tmpfs -o mode=700,size=12M tmpfs "$SBXFS_STATE_DIR"
}

recover() {
    rm -f "$SBXFS_STATE_DIR/filler"
    sbxfs sync
}

check_checkpoint() {
    recover
    if [[ $(listed .name) == *fresh ]]; then
        ((status != 1))
        equals "$(changes s@fresh)" "$(changes)"
        sbxfs checkpoints s --remove fresh
        done=$((done + 1))
    else
        ((status != 0))
        undone=$((undone + 1))
    fi
    in_draft 'head -c 200K /dev/urandom >random; echo more >>edited'
}

check_rewind() {
    # The recovery is killed too, now and then.
    ((step % 3)) || interrupted $((step % 7 + 1)) "$KILL" \
        /run/build/sbxfs-review recover "$(dirname "$SBXFS_STATE_DIR"/*/sessions)" || true
    recover
    now=$(state_of s)
    if [[ $now == "$new" ]]; then
        ((status != 0))
        undone=$((undone + 1))
        return
    fi
    equals "$now" "$old"
    done=$((done + 1))
    sbxfs rewind s new
    equals "$(state_of s)" "$new"
}

check_fork() {
    recover
    if has_session copy; then
        equals "$(state_of copy)" "$old"
        sbxfs close --force copy
        done=$((done + 1))
    else
        ((status != 0))
        undone=$((undone + 1))
    fi
}

# usage: check_all STRIDE ACTION
check_all() {
    prepare
    sbxfs checkpoint s new
    local done=0 undone=0
    each_step "$1" "$2" check_rewind sbxfs rewind s old
    ((done && undone))
    sbxfs rewind s new

    undone=0
    each_step "$1" "$2" check_fork sbxfs fork s@old copy
    ((undone))
    equals "$(state_of s)" "$new"

    undone=0
    each_step $((($1 + 1) / 2)) "$2" check_checkpoint sbxfs checkpoint s fresh
    ((undone))
    last=$(state_of s)
    sbxfs rewind s old
    equals "$(state_of s)" "$old"
    sbxfs rewind s fresh
    equals "$(state_of s)" "$last"
    # What the failed attempts wrote has gone: only the last `random` is left.
    equals "$(find "$(store)/packs" -size 200k | wc -l)" 1
}

@test "a checkpoint, rewind or fork that is killed at any step leaves the old state or the new" {
    check_all "${STRIDE:-4}" "$KILL"
}

@test "so does one that finds the disk full at any step" {
    use_small_disk
    check_all "${STRIDE:-7}" "$FILL"
}

@test "a draft that is half rewound refuses changes, also after the workspace has died" {
    prepare
    sbxfs status --json >"$T/status"
    is_half='[ -e "$(echo "$SBXFS_STATE_DIR"/*/sessions/1/draft/*/tree/large)" ]'
    for ((step = 1; ; step += 5)); do
        run -137 interrupted $step "$is_half && touch $T/hit; $KILL" sbxfs rewind s old
        [[ ! -e $T/hit ]] || break
        run -0 sbxfs sync
        [[ $output != *finished* ]] || sbxfs rewind s 2
    done
    run ! touch ../mnt/other
    contains "$output" busy
    kill -9 "$(jq .daemon.pid "$T/status")"
    umount -l ../mnt
    run -0 sbxfs checkpoints s
    contains "$output" "a rewind for session s was interrupted, and is now finished"
    mount_draft
    equals "$(state_of s) $(listed 'select(.current) | .name')" "$old old"
}
