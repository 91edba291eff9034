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

age_keys() { in_store "UPDATE journal SET time_ms = time_ms - $1 * 86400000 WHERE ${2:-1}"; }
keys_are() { [[ $(in_store 'SELECT key FROM journal ORDER BY key' | xargs) == "$1" ]]; }
as_client() { sbxfs ctl "{\"as\":{\"client\":\"app\"},\"request\":{\"id\":\"1\",${1#\{}}"; }

@test "after 30 days the keys of the owner, a client and a session are deleted" {
    mount_session agent
    for key in old young; do
        sbxfs ctl "$(counted "\"idempotency_key\":\"$key\"")"
        holds "$(ask "{\"op\":\"status\",\"idempotency_key\":\"$key\"}")" .ok
        holds "$(as_client "{\"op\":\"status\",\"idempotency_key\":\"$key\"}")" .ok
    done
    age_keys 29
    age_keys 2 "key = 'old'"
    crash_sidecar
    wait_for keys_are "young young young"
    refused "$(counted '"idempotency_key":"young"')" command_expired
    sbxfs ctl "$(counted '"idempotency_key":"old"')"
    equals "$(runs)" 3
}

@test "a key that got no reply is deleted too, and steady traffic does not put that off" {
    sbxfs ctl '{"op":"status","idempotency_key":"old"}'
    in_store 'UPDATE journal SET reply = NULL'
    age_keys 31
    crash_sidecar
    is_deleted() {
        sbxfs ctl "{\"op\":\"status\",\"idempotency_key\":\"$((++sent))\"}" >/dev/null
        [[ -z $(in_store "SELECT key FROM journal WHERE key = 'old'") ]]
    }
    wait_for is_deleted
}

@test "keys from before the upgrade get their 30 days" {
    request=$(counted '"idempotency_key":"k"')
    sbxfs ctl "$request"
    sbxfs stop
    age_keys 400
    in_store "DROP INDEX journal_keys; UPDATE versions SET version = 1 WHERE module = 'journal'"
    refused "$request" command_expired
    holds "$(in_store "SELECT strftime('%s', 'now') - time_ms / 1000 FROM journal")" '. < 2 * 86400'
}

@test "the log and the journal share one limit, also after a restart" {
    open_session small
    # Each takes about 40,000 of the 65,536 bytes.
    fill_log=$(shell_exec 'mkdir -p $SBXFS_RUN && cd $SBXFS_RUN && seq 440 | xargs mkdir' '"session":"small"')
    fill_journal() { sbxfs ctl "$(shell_exec 'printf %40000s' "\"session\":\"small\",\"stdout_cap\":40000,\"idempotency_key\":\"$1\"")" >/dev/null; }
    plain=$(shell_exec true '"session":"small"')
    keyed='{"op":"session.open","session":"small","idempotency_key":"k"}'

    sbxfs ctl "$fill_log"
    fill_journal one
    for _ in running restarted; do
        refused "$plain" limit_exceeded "the journal of its idempotency keys takes" "log --clear"
        refused "$keyed" limit_exceeded "log --clear"
        sbxfs ctl "$(shell_exec true)"
        sbxfs stop
    done

    sbxfs log --clear -s small
    sbxfs ctl "$keyed"
    sbxfs ctl "$fill_log"
    contains "$(sbxfs log -s small)" "audit log is full"
    sbxfs log --clear -s small
    fill_journal two
    sbxfs log --clear -s small
    refused "$plain" limit_exceeded "use a new session"

    age_keys 2
    sbxfs ctl '{"op":"status","idempotency_key":"starts the upkeep"}'
    wait_for sbxfs ctl "$plain"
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
