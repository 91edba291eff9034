# How a workspace's processes start, end and recover.
load workspace

is_stopped() { [[ $(status_of running) == false ]]; }
has_new() { [[ $(pid_of "$1") != "$2" && $(status_of available) == true ]]; }

@test "status starts nothing, and then shows what runs" {
    run -0 sbxfs status
    contains "$output" "not running"
    equals "$(sbxfs status --json | jq -c '[.running, .available, .limit]')" "[false,false,null]"
    sbxfs sync
    sbxfs stop
    equals "$(ls "$SBXFS_STATE_DIR")" ""

    mount_at mnt
    run -0 sbxfs status
    contains "$output" "policy:    $SBXFS_POLICY"
    contains "$output" "1 bare mounts"
    equals "$(ps -o comm= -p "$(pid_of daemon)")" sbxfs-daemon
    equals "$(stat -c %a "$SBXFS_STATE_DIR" "$(status_of state)" | xargs)" "700 700"
}

@test "commands that start at once share one workspace, whatever they call the policy" {
    ln -s policy.yaml link.yaml
    pids=()
    for name in policy.yaml link.yaml ./a/../policy.yaml "$PWD/link.yaml"; do
        sbxfs run -p "$name" -- true &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    equals "$(processes "sbxfs-keeper .*$T/" | wc -l)" 1
    equals "$(sbxfs log --json | jq -r .kind | grep -c exit)" 4
}

@test "stop ends commands, mounts and processes before it returns, and keeps sessions" {
    mount_at mnt session=kept
    echo "$T" >mnt/scratch/file
    grep -rqF "$T" /dev/shm
    start_run
    sbxfs stop
    has_no_process "sbxfs-(keeper|sidecar|daemon) .*$T/"
    has_no_process "^sh .*waiting-in-$T"
    has_no_mounts
    equals "$(grep -rlF "$T" /dev/shm)" ""
    collect "$runner"
    ((code != 0))
    contains "$(cat "$T/stderr")" "the workspace is stopping"

    equals "$(session_names)" "kept default"
    equals "$(sbxfs run -- ls /scratch)" ""
}

@test "an idle workspace ends, but not with a mount, a command or data in memory" {
    export SBXFS_IDLE_TIMEOUT=40ms
    # A twin that is idle from the start shows that several timeouts have passed.
    outlasts_idle_twin() {
        sbxfs run -p b -- true
        wait_for has_no_process "sbxfs-keeper .*$T/work/b "
        equals "$(pid_of keeper)" "$keeper"
    }
    mount_at mnt
    keeper=$(pid_of keeper)
    outlasts_idle_twin

    start_run
    umount mnt
    outlasts_idle_twin

    sbxfs run -- touch /scratch/file
    touch a/go
    wait "$runner"
    outlasts_idle_twin

    sbxfs run -- rm /scratch/file
    wait_for is_gone "$keeper"
    has_no_mounts
}

@test "a command that arrives as the workspace ends from idleness still works" {
    export SBXFS_IDLE_TIMEOUT=1ms
    for _ in {1..10}; do
        equals "$(sbxfs run -- cat /a/file)" one
    done
    run -125 env SBXFS_IDLE_TIMEOUT=soon sbxfs run -p b -- true
    contains "$output" 'SBXFS_IDLE_TIMEOUT is "soon"'
}

@test "serve tells systemd when it is ready, never idles out, and exits 0 on SIGTERM" {
    python3 -c '
import socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1])
print(listener.recv(100).decode())' "$T/notify" >heard 3>&- &
    wait_for test -S "$T/notify"
    NOTIFY_SOCKET=$T/notify SBXFS_IDLE_TIMEOUT=1ms sbxfs serve 2>said 3>&- &
    server=$!
    wait_for grep -qx READY=1 heard
    contains "$(cat said)" "serving $SBXFS_POLICY"
    sbxfs run -- true
    run -1 sbxfs serve
    contains "$output" "running already"
    equals "$(pid_of keeper)" $server

    mount_at mnt
    kill $server
    wait $server
    has_no_mounts
}

@test "serve starts a new daemon when one dies, and refuses a bad policy" {
    sbxfs serve 2>said 3>&- &
    server=$!
    wait_for grep -q serving said
    sbxfs run -- sh -c 'echo kept >/scratch/file'
    kill -9 "$(pid_of daemon)"
    equals "$(sbxfs run -- cat /scratch/file)" kept
    equals "$(pid_of keeper)" $server
    sbxfs stop
    wait $server

    add_to_policy <<<'rulez: {}'
    run -1 sbxfs serve
    contains "$output" "policy.yaml:5:1: "
}

@test "files and commands go on when the sidecar is killed, and nothing of a run is lost" {
    mount_at mnt session=bare
    start_run -s agent --allow /a
    daemon=$(pid_of daemon) sidecar=$(pid_of sidecar)
    sbxfs log >/dev/null
    kill -9 "$sidecar"
    echo two >mnt/a/new
    wait_for has_new sidecar "$sidecar"
    equals "$(pid_of daemon) $(status_of jobs) $(status_of daemon.mounts)" "$daemon 1 1"
    equals "$(jq -r .name mnt/.sbx/session)" bare

    touch a/go
    wait "$runner"
    contains "$(cat "$T/stderr")" "read /b/secret.txt: not allowed"
    contains "$(sbxfs log -s agent)" "exited (0)"
    equals "$(sbxfs run -s agent -- cat /a/new)" two
}

@test "a new sidecar can still end the commands of the last one" {
    start_run -s agent
    sbxfs sync
    kill -9 "$(pid_of sidecar)"
    sbxfs close agent
    collect "$runner"
    ((code != 0))
    has_no_process "waiting-in-$T"
}

check_recovery_from_killing() {
    mount_at mnt
    start_run
    kill -9 "$(pid_of "$1")"
    collect "$runner"
    equals "$code" 125
    has_no_process "waiting-in-$T"
    run -1 touch mnt/a/new
    [[ $output == *"not connected"* || $output == *"connection abort"* ]]
    test ! -e a/new

    equals "$(sbxfs run -- cat /a/file)" one
    run -1 is_mounted mnt
    equals "$(processes "sbxfs-keeper .*$T/" | wc -l) $(status_of jobs)" "1 0"
    sbxfs stop
    has_no_mounts
}

@test "when the daemon is killed, sandboxes die, mounts refuse, and the next command recovers" {
    check_recovery_from_killing daemon
}

@test "when the keeper is killed, the rest goes with it, and the next command recovers" {
    add_to_policy <<<'profiles: {default: {user: nobody}}'
    chown nobody a
    check_recovery_from_killing keeper
}

@test "a command that follows a kill at once works, also for an ordinary user" {
    give_to_user
    for process in daemon sidecar keeper daemon; do
        equals "$(as_user sbxfs run -- cat /a/file)" one
        kill -9 "$(as_user sbxfs status --json | jq ".$process.pid")"
    done
    as_user sbxfs stop
    has_no_mounts
}

@test "status names a daemon that does not answer" {
    mount_at mnt
    daemon=$(pid_of daemon)
    kill -STOP "$daemon"
    run -1 sbxfs status
    kill -CONT "$daemon"
    contains "$output" "unavailable: the daemon does not answer"
    wait_for sbxfs status
}

@test "a command in another mount namespace gets a view of its own" {
    sbxfs run -- true
    equals "$(unshare --mount sh -c 'sbxfs run -- cat /a/file && sbxfs run -- cat /a/file' | xargs)" \
        "one one"
    equals "$(sbxfs run -- cat /a/file)" one
}

@test "a changed policy holds from the next command on, and a bad one refuses new work" {
    mount_at mnt
    equals "$(cat mnt/b/secret.txt)" secret
    add_to_policy <<<'rules: {deny: [/b/]}'
    equals "$(status_of policy_changed)" true
    run -1 sbxfs run -- cat /b/secret.txt
    run -1 cat mnt/b/secret.txt
    equals "$(status_of policy_changed)" false

    add_to_policy <<<'oops'
    run -125 sbxfs run -- touch /a/new
    contains "$output" "policy.yaml:"
    run -32 mount_at other
    test ! -e a/new
    equals "$(cat mnt/a/file)" one
    run -1 cat mnt/b/secret.txt

    rm policy.yaml
    sbxfs stop
    has_no_mounts
}

@test "the state directory may be long, and must be the owner's alone" {
    long=$(printf '%0200d' 0)
    export SBXFS_STATE_DIR=$T/$long/$long/$long/$long
    equals "$(sbxfs run -- cat /a/file)" one
    contains "$(sbxfs log)" "cat /a/file"

    chmod 777 "$SBXFS_STATE_DIR"
    run -1 sbxfs status
    contains "$output" "chmod 700"
    find "$T/$long" -maxdepth 3 -exec chmod 755 {} +
    run -1 as_user sbxfs status
    contains "$output" "belongs to another user"
}

@test "an ordinary user's state lies under XDG_STATE_HOME, else in the home directory" {
    give_to_user
    unset SBXFS_STATE_DIR
    contains "$(as_user sbxfs status)" "$HOME/.local/state/sbxfs/policy_yaml-"
    contains "$(XDG_STATE_HOME=$T/xdg as_user sbxfs status)" "$T/xdg/sbxfs/policy_yaml-"
}

@test "state from a newer version is refused and left as it is" {
    sbxfs run -- true
    state=$(status_of state)
    sbxfs stop
    python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute("PRAGMA user_version = 99")' \
        "$state/state.db"
    before=$(cksum "$state"/{state,audit}.db)
    run -125 sbxfs run -- true
    contains "$output" "state.db was written by a newer sbxfs"
    equals "$(cksum "$state"/{state,audit}.db)" "$before"
}

@test "runs succeed and leave nothing behind while the sidecar is killed again and again" {
    RANDOM=${SEED:-1}
    mount_at mnt
    keep_running() { until [[ -e finished ]]; do sbxfs run "$@" -- cat /a/file || echo failed; done; }
    keep_running --draft >drafts 2>&1 3>&- &
    first=$!
    keep_running >direct 2>&1 3>&- &
    second=$!
    for _ in {1..8}; do
        sleep "0.0$((RANDOM % 10))"
        kill -9 "$(pid_of sidecar)"
    done
    touch finished
    wait $first $second
    # The reply to a run's end can be lost, and with it the list of denials.
    equals "$(grep -hv "cannot tell what the command was denied" drafts direct | sort -u)" one
    wait_for has_sessions default
}
