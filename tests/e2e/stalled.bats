# A source that stops answering: /slow is a bindfs whose process the tests suspend.
load workspace

setup() {
    common_setup
    mkdir -p a real/sub slow mnt
    echo one >a/file
    echo two | tee real/file >real/sub/file
    bindfs -f -o attr_timeout=0,entry_timeout=0 real slow 3>&- &
    server=$!
    wait_for mountpoint -q slow
    sources ./slow
}

# usage: sources SOURCE   Only the profile "user" may use /slow.
sources() {
    policy <<YAML
mounts:
  /a: {source: ./a, access: write}
  /slow: {source: $1, access: write}
profiles: {default: {allow: [/a]}, user: {}}
YAML
}

# A policy is loaded again at each command for as long as a file behind it has only just changed.
is_settled() { [[ -z $(find "$SBXFS_POLICY" real -newerct '-0.1 seconds') ]]; }
has_stopped() { ! grep -L 'State:.T' /proc/"$server"/task/*/status | grep -q .; }
stall() { kill -STOP "$server" && wait_for has_stopped; }
recover() { kill -CONT "$server"; }
# A hang is to fail the test, and not the whole file.
bounded() { timeout -s KILL 60 "$@"; }

# usage: start_user SCRIPT [BEFORE]   In the session "user", SCRIPT runs once the source has stalled.
start_user() {
    mkfifo go
    sbxfs run -s user -- sh -c "${2:-:}; touch /a/began; read -r line; $1" \
        <go 2>"$T/stderr" 3>&- &
    runner=$!
    exec {go}>go
    wait_for test -e a/began
    stall
    echo >&"$go"
}

is_waiting() { (($(pgrep -cxr D,S "$1") >= ${2:-1})); }

@test "a session that may use a stalled source gets an error that names it, until it answers" {
    sbxfs run -s user -- cat /slow/file
    stall
    for choice in "-s user" "--profile user --draft"; do
        # shellcheck disable=SC2086 # flags and their values
        run -125 bounded sbxfs run $choice -- touch /a/ran
        contains "$output" "the source of mount /slow, $PWD/slow, does not answer"
    done
    run -1 bounded sbxfs sync
    contains "$output" "mount /slow"
    [[ ! -e a/ran ]]
    equals "$(bounded sbxfs run -- cat /a/file)" one
    recover
    wait_for sbxfs sync
    equals "$(sbxfs run -s user -- cat /slow/file)" two
}

@test "calls that wait for a stalled source hold up no other session, and can be killed" {
    start_user 'for i in $(seq 12); do cat /slow/new$i & done; mv /a/file /a/moved & wait'
    wait_for is_waiting cat 12
    run -125 bounded sbxfs run -s user -- true
    contains "$output" "mount /slow"
    bounded sbxfs run --out out -- sh -c 'echo new >/a/new && sbxfs put /a/new'
    equals "$(<out/new)" new
    equals "$(bounded sbxfs status --json | jq .jobs)" 1
    contains "$(bounded sbxfs sessions)" user

    kill "$runner"
    wait_for is_gone "$runner"
    contains "$(<"$T/stderr")" "use /slow: its source does not answer"
    bounded sbxfs close user
    equals "$(bounded sbxfs run -- cat /a/new)" new
    bounded sbxfs stop
    has_no_process "sbxfs-(keeper|sidecar|daemon) .*$T/"
}

@test "a killed call leaves no file open when the source answers at last" {
    # Opening it again through /proc needs no lookup, so the open itself is what waits.
    start_user 'exec tee -a /proc/self/fd/4' 'exec 4>>/slow/file'
    wait_for eval 'grep -qs request_wait_answer /proc/"$(pgrep -x tee)"/wchan'
    kill "$runner"
    wait_for is_gone "$runner"
    recover
    wait_for sbxfs run -s user -- cat /slow/file
    wait_for eval '[[ $(status_of daemon.open_files) == 0 ]]'
}

@test "a killed call's directory is let go only once the source answers" {
    mount.fuse.sbxfs policy.yaml mnt -o session=user
    mkfifo go
    (cd mnt/slow/sub && read -r _ <"$T/work/go" && exec cat missing) 3>&- &
    caller=$!
    exec {go}>go
    known=$(status_of daemon.inodes)
    stall
    echo >&"$go"
    wait_for grep -qs request_wait_answer "/proc/$caller/wchan"
    wait_for is_waiting cat
    kill -9 "$caller"
    wait_for is_gone "$caller"
    # A remount makes the kernel forget the inodes that nobody uses.
    mount -i -o remount mnt
    equals "$(cat mnt/a/file)" one
    known_while_stalled=$(status_of daemon.inodes)
    recover
    ((known_while_stalled > known))
    wait_for eval '(($(status_of daemon.inodes) < known_while_stalled))'
}

@test "a call that waits goes on when the source answers, and no reload gets past it" {
    start_user 'cat /slow/sub/file >/a/copy'
    wait_for is_waiting cat
    run -125 bounded sbxfs run -s user -- true
    add_to_policy <<<'rules: {deny: [/a/file]}'
    run -1 bounded sbxfs reload
    contains "$output" "$PWD/slow"
    recover
    wait "$runner"
    equals "$(<a/copy)" two
    wait_for sbxfs reload
    run -1 sbxfs run -- cat /a/file
}

@test "a stalled file system inside a source holds up no other session either" {
    sources .
    start_user 'cat /slow/slow/sub/file'
    wait_for is_waiting cat
    wait_for eval '! bounded sbxfs run -s user -- true 2>"$T/refusal"'
    contains "$(<"$T/refusal")" "mount /slow, $PWD, or a file system in it, does not answer"
    equals "$(bounded sbxfs run -- cat /a/file)" one
    kill "$runner"
    wait_for is_gone "$runner"
}

@test "a session that cannot use a stalled source works, from a cold start and after a reload" {
    stall
    equals "$(bounded sbxfs run -- cat /a/file)" one
    add_to_policy <<<'rules: {deny: [/a/file]}'
    run -1 bounded sbxfs run -- cat /a/file
    contains "$output" "Permission denied"
    bounded sbxfs status
    bounded sbxfs stop
}

@test "a source below a stalled mount's root holds up no session, but keeps a policy from loading" {
    sources ./slow/sub
    wait_for is_settled
    sbxfs run -- true
    stall
    equals "$(bounded sbxfs run -- cat /a/file)" one
    bounded sbxfs status
    bounded sbxfs stop
    run -125 bounded sbxfs run -- true
    contains "$output" "cannot load the policy: $PWD/slow/sub does not answer"
    recover
    equals "$(sbxfs run -s user -- cat /slow/file)" two
}

@test "a stalled repository that the policy protects holds up no other session" {
    git init -q real
    sources './slow, protect: [secrets, git]'
    wait_for is_settled
    sbxfs run -- true
    stall
    equals "$(bounded sbxfs run -- cat /a/file)" one
    run -1 bounded sbxfs reload
    contains "$output" "does not answer"
}

@test "an ordinary user's command that waits for a stalled source can be killed, and exec names it" {
    give_to_user
    sed -i 's/user: {}/user: {exec: true}/' "$SBXFS_POLICY"
    mkfifo go
    setpriv --reuid=nobody --regid=nogroup --clear-groups sbxfs run -s user -- \
        sh -c 'touch /a/began; read -r line; cat /slow/file' <go 2>"$T/stderr" 3>&- &
    runner=$!
    exec {go}>go
    wait_for test -e a/began
    stall
    echo >&"$go"
    wait_for is_waiting cat
    run -1 as_user timeout -s KILL 60 sbxfs ctl '{"op":"exec","session":"user","argv":["true"]}'
    contains "$output" "mount /slow"
    kill "$runner"
    wait_for is_gone "$runner"
    equals "$(as_user timeout -s KILL 60 sbxfs run -- cat /a/file)" one
}

@test "a workspace stops and starts again while its daemon cannot close a stalled source's file" {
    # Unlike bindfs, rclone is told of each close.
    umount slow
    rclone mount --config /dev/null --vfs-cache-mode writes real slow 3>&- &
    server=$!
    wait_for mountpoint -q slow
    start_user 'exit' 'exec 4>>/slow/file'
    bounded sbxfs stop
    has_no_process "sbxfs-(keeper|sidecar) .*$T/"
    equals "$(bounded sbxfs run -- cat /a/file)" one
}
