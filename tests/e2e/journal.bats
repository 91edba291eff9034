# Idempotency keys: a request takes effect at most once.
load requests

counted() { shell_exec 'echo ran >>count; wc -l <count' "$@"; }
runs() { wc -l <a/count; }
in_store() { sqlite3 -cmd '.timeout 30000' "$T"/state/*/state.db "$1"; }

@test "a repeated key gets the first reply, whatever its id, order and spacing" {
    first=$(sbxfs ctl "$(counted '"id":"1","idempotency_key":"k","env":{"A":"1","B":"2"}')")
    run -0 sbxfs ctl '{ "env": {"B": "2", "A": "1"}, "idempotency_key": "k", "id": "2",
        "argv": [ "sh", "-c", "echo ran >>count; wc -l <count" ], "op": "exec" }'
    equals "$output" "${first/\"1\"/\"2\"}"
    refused "$(counted '"idempotency_key":"k"')" idempotency_conflict
    equals "$(runs)" 1
}

@test "a repeated id without a key runs again" {
    mount_session agent
    holds "$(ask "$(counted)")" '.result.stdout == "1\n"'
    holds "$(ask "$(counted)")" '.result.stdout == "2\n"'
}

@test "the reply outlasts a crash and a restart" {
    request=$(counted '"idempotency_key":"k"')
    first=$(sbxfs ctl "$request")
    crash_sidecar
    equals "$(sbxfs ctl "$request")" "$first"
    sbxfs stop
    equals "$(sbxfs ctl "$request")" "$first"
    equals "$(runs)" 1
}

@test "a request that a crash cut off is uncertain, and does not run again" {
    request=$(shell_exec 'echo ran >>count; sleep 4242' '"id":"1","idempotency_key":"k"')
    begin_talk
    say "$request"
    wait_for sleepers_are 1
    crash_sidecar
    holds "$(reply_to 1)" '.error.code == "unavailable"'
    refused "$request" command_uncertain
    wait_for sleepers_are 0
    equals "$(runs)" 1
}

@test "a keyed command outlasts its caller, and a repeat waits for it" {
    request=$(shell_exec 'echo ran >>count; until test -e go; do sleep 0.02; done' '"id":"1","idempotency_key":"k"')
    begin_talk
    say "$request"
    wait_for test -e a/count
    kill -9 "$talker"
    end_talk
    begin_talk
    say "$request" '{"id":"2","op":"status"}'
    reply_to 2
    touch a/go
    holds "$(reply_to 1)" '.result.exit_code == 0'
    equals "$(runs)" 1
}

@test "input that follows a keyed exec at once still reaches it" {
    sbxfs ctl >"$T/heard" <<'JSON'
{"id":"1","op":"exec","argv":["cat"],"stream":true,"idempotency_key":"k"}
{"id":"2","op":"exec.stdin","exec":"1","data":"b25l"}
{"id":"3","op":"exec.stdin","exec":"1","data":"dHdv","eof":true}
JSON
    equals "$(streamed 1 stdout)" onetwo
}

@test "a refusal leaves the key unused, and a failure does not" {
    request=$(counted '"session":"agent","idempotency_key":"k","stdout_cap":1')
    refused "$request" session_not_found
    open_session agent
    refused "$request" exec_output_limit
    refused "$request" exec_output_limit
    equals "$(runs)" 1
}

@test "each caller has its own keys" {
    request=$(shell_exec 'echo $SBXFS_SESSION' '"idempotency_key":"k"')
    contains "$(sbxfs ctl "$request")" '"stdout":"default\n"'
    for session in agent other; do
        mount_session $session
        contains "$(ask "$request")" "\"stdout\":\"$session\\n\""
    done
}

@test "runs that share a session do not get each other's replies" {
    open_session agent
    shell_exec 'echo $SBXFS_RUN' '"idempotency_key":"k"' >a/request
    for name in one two; do
        sbxfs ctl "{\"op\":\"run.open\",\"run\":\"$name\",\"session\":\"agent\"}"
        run -0 sbxfs ctl "$(shell_exec 'sbxfs ctl <request' "\"run\":\"$name\"")"
        holds "$output" ".result.stdout | fromjson | .result.stdout == \"$name\\n\""
    done
}

@test "after 24 hours the answer is dropped, and the key has expired" {
    request=$(counted '"idempotency_key":"k"')
    sbxfs ctl "$request"
    in_store 'UPDATE journal SET time_ms = time_ms - 23 * 3600000'
    sbxfs ctl "$request"
    in_store 'UPDATE journal SET time_ms = time_ms - 3600001'
    refused "$request" command_expired
    crash_sidecar
    is_dropped() { [[ $(in_store 'SELECT count(*), count(reply) FROM journal') == '1|0' ]]; }
    wait_for is_dropped
    refused "$request" command_expired
    equals "$(runs)" 1
}

@test "a full journal refuses its own session only, and keeps its answers" {
    mount_session small
    large=$(shell_exec 'yes | head -c 70000' '"idempotency_key":"large","stdout_cap":70000')
    holds "$(ask "$large")" .ok
    holds "$(ask '{"op":"status","idempotency_key":"k"}')" '.error.code == "limit_exceeded"'
    holds "$(ask "$large")" '.result.stdout | length == 70000'
    mount_session agent
    holds "$(ask '{"op":"status","idempotency_key":"k"}')" .ok
}

@test "over 200 random crashes no keyed command runs twice or loses its reply" {
    mount_session agent
    kills=200
    ! is_sanitized || kills=15
    python3 -IS "$BATS_TEST_DIRNAME/crash-sidecar.py" "$T/mnt/agent" "$kills" "${SEED:-1}"
    only_the_workspace_is_left() { ! pgrep -x 'bwrap|sbxfs-sandbox|sleep'; }
    wait_for only_the_workspace_is_left
    equals "$(pgrep -c -x 'sbxfs-(keeper|sidecar|daemon)')" 3
    sbxfs ctl "$(shell_exec true)"
    nothing_is_abandoned() { [[ -z $(find "$T"/state/*/tmp "$T"/state/*/sessions/*/runs -mindepth 1) ]]; }
    wait_for nothing_is_abandoned
}
