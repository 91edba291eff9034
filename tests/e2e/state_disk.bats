# The disk under the state directory: when it loses power, and when it lies on another machine.
load requests

COUNTED='{"op":"exec","argv":["sh","-c","echo ran >>count"],"idempotency_key":"k"}'

# The state lies three new directories deep, on an ext4 that writes only what it is told to.
use_own_disk() {
    truncate -s 64M "$T/image"
    mkfs.ext4 -q "$T/image"
    mount --mkdir -o loop,commit=600 "$T/image" "$T/disk"
    export SBXFS_STATE_DIR=$T/disk/local/state/sbxfs
}

# A copy of the image has what had reached the device, and nothing from the file system's caches.
cut_power() {
    cp --sparse=always "$T/image" "$T/copy"
    sbxfs stop
    umount --lazy "$T/disk"
    mount -o loop "$T/copy" "$T/disk"
}

use_bindfs() {
    mkdir -p "$T/server" "$T/nfs"
    bindfs "$T/server" "$T/nfs" 3>&-
    export SBXFS_STATE_DIR=$T/nfs/state
}

enrol() { "${@:2}" sbxfs hub enrol "$1" --url http://127.0.0.1:8470 --profile agent -o "$T/work/$1.yaml"; }
traced() { strace -fy -e trace=fsync,fdatasync,syncfs -o "$T/trace" "$@"; }
was_synced() { grep -F "<$1>" "$T/trace" | grep -q 'f.*sync('; }

@test "a key in a new store outlasts a loss of power" {
    needs_kernel "loop devices" test -e /dev/loop-control
    use_own_disk
    sbxfs ctl "$COUNTED"
    cut_power
    run sbxfs ctl "$COUNTED"
    holds "$output" '.ok or .error.code == "command_uncertain"'
    equals "$(cat a/count)" ran
}

@test "a hub's new store and a revocation outlast a loss of power" {
    needs_kernel "loop devices" test -e /dev/loop-control
    use_own_disk
    enrol kept
    enrol revoked
    sbxfs hub revoke revoked
    cut_power
    rm kept.yaml revoked.yaml
    run -1 enrol kept
    contains "$output" "runner kept is enrolled"
    enrol revoked
}

# ext4 commits all new names together, so a loss of power does not show a missing one there.
@test "each directory on the way to a new store is synced" {
    needs_plain_build "LeakSanitizer cannot run under strace"
    export SBXFS_STATE_DIR=$T/local/state
    traced sh -c 'sbxfs ctl "$1" && sbxfs stop' - "$COUNTED"
    folder=$(dirname "$SBXFS_STATE_DIR"/*/state.db)
    for path in "$folder"{/state.db,/state.db-wal,} "$SBXFS_STATE_DIR" "$T/local" "$T"; do
        was_synced "$path"
    done
    enrol first traced
    for path in "$SBXFS_STATE_DIR"{/hub/hub.db,/hub,} "$T/local" "$T"; do
        was_synced "$path"
    done
}

@test "a directory on the way that cannot be read is synced only if it can be written" {
    needs_plain_build "LeakSanitizer cannot run under strace"
    give_to_user
    mkdir -m 733 "$T/dropbox"
    mkdir -m 711 "$T/homes"
    install -d -o nobody "$T/homes/mine"
    user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    SBXFS_STATE_DIR=$T/dropbox/state enrol first traced "${user[@]}"
    contains "$(cat "$T/trace")" "syncfs("
    SBXFS_STATE_DIR=$T/homes/mine/state enrol second traced "${user[@]}"
    lacks "$(cat "$T/trace")" "syncfs("
    was_synced "$T"
}

@test "a workspace on a network file system shares no memory through it, and survives a crash" {
    use_bindfs
    first=$(sbxfs ctl "$COUNTED")
    sbxfs run -- touch /a/logged
    contains "$(sbxfs log)" /a/logged
    for database in "$SBXFS_STATE_DIR"/*/{state,audit}.db; do
        run ! sqlite3 "$database" 'SELECT * FROM versions'
        contains "$output" "database is locked"
    done
    crash_sidecar
    equals "$(sbxfs ctl "$COUNTED")" "$first"
    contains "$(sbxfs log)" /a/logged
    equals "$(cat a/count)" ran
    equals "$(find "$T/server" -name '*.db-shm')" ""
}

@test "state moves between a local and a network file system" {
    mkdir "$T/server"
    first=$(SBXFS_STATE_DIR=$T/server/state sbxfs ctl "$COUNTED")
    SBXFS_STATE_DIR=$T/server/state sbxfs stop
    use_bindfs
    equals "$(sbxfs ctl "$COUNTED")" "$first"
    open_session agent
    sbxfs stop
    export SBXFS_STATE_DIR=$T/server/state
    contains "$(sbxfs sessions)" agent
}

@test "a hub's store leaves WAL mode, and its processes share it on a network file system" {
    mkdir "$T/server"
    tar -xf "$SBXFS_SOURCE/tests/fixtures/state-0.1.0.tar.gz" -C "$T/server" state/hub
    rm "$T/server/state/hub/hub.db-shm"
    use_bindfs
    sbxfs hub serve --listen 127.0.0.1:8470 3>&- &
    hub=$!
    wait_for sbxfs hub runners
    enrol second
    equals "$(sbxfs hub runners | awk 'NR > 1 { print $1 }' | xargs)" "builder second"
    equals "$(find "$T/server" -name 'hub.db-*')" ""
    kill $hub
    wait $hub
    equals "$(sqlite3 "$T/server/state/hub/hub.db" 'PRAGMA journal_mode')" delete
}

@test "a hub's store that an older hub has open is refused until that ends" {
    tar -xf "$SBXFS_SOURCE/tests/fixtures/state-0.1.0.tar.gz" -C "$T" state/hub
    coproc OLD { sqlite3 "$T/state/hub/hub.db" 3>&-; }
    old=$OLD_PID
    echo 'SELECT count(*) FROM hub;' >&"${OLD[1]}"
    read -r <&"${OLD[0]}"
    run -1 sbxfs hub revoke builder
    contains "$output" "an older sbxfs"
    echo .quit >&"${OLD[1]}"
    wait "$old"
    sbxfs hub revoke builder
}

@test "a file system without sockets is refused with advice" {
    mkdir "$T/server" "$T/cloud"
    rclone mount --config /dev/null --cache-dir "$T/cache" --vfs-cache-mode writes --umask 077 \
        "$T/server" "$T/cloud" 3>&- &
    wait_for mountpoint -q "$T/cloud"
    SBXFS_STATE_DIR=$T/cloud/state run -125 sbxfs run -- touch /a/new
    contains "$output" "set SBXFS_STATE_DIR to a directory on a local disk"
    test ! -e a/new
    sbxfs run -- touch /a/new
}
