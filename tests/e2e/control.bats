# The control directory: ctl and replies/, under bad input and under load.
load requests

is_waiting() { [[ $(cat "/proc/$1/wchan") == request_wait_answer ]]; }
threads() { ps -o nlwp= -p "$(sidecar_pid),$(pgrep -x sbxfs-daemon)" | awk '{ n += $1 } END { print n }'; }

@test "echo and cat are enough to run a command and learn what happened" {
    run -0 sbxfs run -q -s agent -- sh -c '
        echo "{\"id\":\"1\",\"op\":\"exec\",\"argv\":[\"cat\",\"file\"],\"cwd\":\"/a\"}" >/.sbx/ctl
        cat /.sbx/replies/1 /.sbx/replies/1 /.sbx/history'
    holds "${lines[0]}" '.result.stdout == "public\n"'
    equals "${lines[1]}" "${lines[0]}"
    holds "${lines[2]}" '.argv == ["cat", "file"] and .exit_code == 0'
}

@test "the directory has its files, and each opens one way only" {
    mount_session agent
    ask '{"op":"status"}'
    equals "$(cd "$SBX" && echo * replies/*)" 'ctl denials exec history inbox outbox replies session replies/asked'
    holds "$(<"$SBX/session")" '.name == "agent" and .allow == {"/a": "write"}'
    run ! cat "$SBX/replies/unknown"
    contains "$output" 'No such file'
    run ! cat "$SBX/ctl"
    for name in session history replies/asked replies/new; do run ! cp a/file "$SBX/$name"; done
    holds "$(<"$SBX/replies/asked")" .result.available
}

@test "a request may come in pieces, span lines, or end with the close" {
    mount_session agent
    { printf '{"id":"pieces",' && env printf '"op":' && printf '"status"}\n'; } >"$SBX/ctl"
    printf '\xef\xbb\xbf{\r\n  "id": "pretty",\r\n  "op": "status"\r\n}\r\n\r\n' >>"$SBX/ctl"
    printf '{"id":"one","op":"status"}\n{"id":"unended","op":"status"}' >"$SBX/ctl"
    holds "$(cd "$SBX/replies" && jq -s . pieces pretty one unended)" 'map(.ok) == [true, true, true, true]'
}

@test "text that is no request fails with EINVAL, and denials says why" {
    mount_session agent
    rejected() {
        cat >text
        run ! dd if=text of="$SBX/ctl" bs=128k
        contains "$output" 'Invalid argument'
        wait_for sh -c 'tail -n 1 "$1" | grep -qF "$2"' sh "$SBX/denials" "$1"
    }
    rejected 'starts with "{"' <<<'make test'
    rejected 'line 1, column' <<<'{"id":"1","op":status}'
    rejected 'needs an "id"' <<<'{"op":"status"}'
    rejected 'duplicate' <<<'{"id":"1","op":"status","op":"exec"}'
    rejected 'needs an "id"' <<<'{"id":"../x","op":"status"}'
    rejected 'incomplete' <<<'{"id":"1","op":"status"'
    rejected 'depth 32' <<<"{\"id\":\"1\",\"x\":$(printf '[%.0s' {1..40})"
    rejected 'UTF-16' < <(iconv -t UTF-16 <<<'{"id":"1","op":"status"}')
    rejected '1048576 bytes' < <(printf '{"id":"1","x":"' && head -c 3M /dev/zero | tr '\0' x)
    equals "$(ls "$SBX/replies")" ''
    holds "$(ask '{"op":"status"}')" .ok
}

@test "each caller gets the operations that the manual grants it, and no others" {
    # A line for each operation: NAME SESSION OWNER CLIENT
    awk '/^# OPERATIONS/, /^Boxes/' "$SBXFS_SOURCE/man/sbxfs-control.7.scd" |
        awk '/^\|  / { gsub(/[|,]/, ""); split($0, ops); getline a; getline b; getline c
            for (i in ops) print ops[i], substr(a, 4), substr(b, 4), substr(c, 4) }' >table
    equals "$(wc -l <table)" 30
    echo 'nonsense no no no' >>table
    sed 's/ .*//; s/.*/{"id":"&","op":"&","x":0}/' table >requests
    granted() { sed 's/.*"op_forbidden".*/no/; s/.*"invalid_request".*/yes/'; }
    mount_session agent
    cat requests >"$SBX/ctl"
    while read -r op _; do cat "$SBX/replies/$op"; done <table | granted >session
    sbxfs ctl <requests | granted >owner
    sed 's/.*/{"as":{"client":"app"},"request":&}/' requests | sbxfs ctl | granted >client
    cut -d ' ' -f 1 table | paste -d ' ' - session owner client | diff table -
    holds "$(ask '{"op":"status","as":{"client":"x"}}')" '.error.code == "invalid_request"'
}

@test "an id can be used again once it is answered, and not before" {
    mount_session agent
    shell_exec 'sleep 4242' '"id":"1"' >"$SBX/ctl"
    run ! sh -c 'echo "$1" >"$2"' sh '{"id":"1","op":"status"}' "$SBX/ctl"
    contains "$(<"$SBX/denials")" 'not answered yet'
    ask '{"op":"exec.abort","exec":"1"}'
    holds "$(<"$SBX/replies/1")" '.error.code == "exec_aborted"'
    echo '{"id":"1","op":"status"}' >"$SBX/ctl"
    holds "$(<"$SBX/replies/1")" .result.available
}

@test "replies are private to their session, and to their run" {
    mount_session other
    ask '{"op":"status"}'
    mount_session agent
    [ ! -e "$SBX/replies/asked" ]
    ask '{"op":"status"}'
    [ -e "$SBX/replies/asked" ]
    sbxfs run -s agent -- test ! -e /.sbx/replies/asked
}

@test "Ctrl-C ends a wait, and the reply can still be read later" {
    mount_session agent
    shell_exec 'until test -e go; do sleep 0.02; done' '"id":"1"' >"$SBX/ctl"
    for signal in INT KILL; do
        env --default-signal=INT cat "$SBX/replies/1" &
        wait_for test -e /proc/$!/fd/3
        wait_for is_waiting $!
        kill -$signal $!
        wait $! || equals "$(kill -l $?)" $signal
    done
    touch a/go
    holds "$(<"$SBX/replies/1")" '.result.exit_code == 0'
}

@test "a thousand readers wait without a thread, and files keep working" {
    mount_session agent
    shell_exec 'until test -e go; do sleep 0.05; done; echo woken' '"id":"1"' >"$SBX/ctl"
    waiting-readers 1000 "$SBX/replies/1" >count &
    readers=$!
    all_wait() { [[ $(grep -lx request_wait_answer /proc/"$readers"/task/*/wchan | wc -l) == 1000 ]]; }
    wait_for all_wait
    (($(threads) < 50))
    seq 100000 >"$SBX/../a/new"
    cmp a/new <(seq 100000)
    holds "$(ask '{"op":"status"}')" .ok
    wait_for all_wait
    touch "$SBX/../a/go"
    wait "$readers"
    equals "$(sort count | uniq -c | tr -s ' ')" " 1000 $(<"$SBX/replies/1")"
}

@test "concurrent writers never mix" {
    mount_session agent
    cd "$SBX"
    python3 -IS - <<'PYTHON'
import json, os
from concurrent.futures import ThreadPoolExecutor
def writer(number):
    # The reply repeats the unknown operation's name.
    fd = os.open("ctl", os.O_WRONLY)
    for turn in range(10):
        name = f"{number}-{turn}"
        text = json.dumps({"id": name, "op": name * 5}).encode() + b"\n"
        for at in range(0, len(text), 3):
            os.write(fd, text[at:at + 3])
        with open(f"replies/{name}") as reply:
            assert f'"{name * 5}"' in json.load(reply)["error"]["message"]
list(ThreadPoolExecutor(8).map(writer, range(8)))
PYTHON
    cmp denials /dev/null
}

@test "a session that floods ctl gets limit_exceeded, and another is not affected" {
    mount_session agent
    for i in {1..17}; do shell_exec 'sleep 4242' "\"id\":\"e$i\""; done >"$SBX/ctl"
    holds "$(<"$SBX/replies/e17")" '.error | .code == "limit_exceeded" and .details.limit == 16'

    begin_talk
    say '{"id":"l","op":"lease.create","session":"agent","tools":["slow"]}'
    reply_to l
    seq 20000 | sed 's/.*/{"id":"&","op":"tool.call","tool":"slow"}/' >flood
    cat flood >"$SBX/ctl"
    holds "$(<"$SBX/replies/20000")" '.error.code == "limit_exceeded"' \
        '.error.details == {limit: 64, actual: 65, remaining: 0}'
    (($(find "$SBX/replies" -type f | wc -l) <= 1024 + 64))

    tail -n 10000 flood >again
    while cat again >"$SBX/ctl" && [[ ! -e stop ]]; do :; done &
    flooder=$!
    run -0 sbxfs run -s other -- sbxfs ctl '{"op":"exec","argv":["cat","/b/secret.txt"]}'
    holds "$output" '.result.stdout == "classified\n"'
    touch stop
    wait "$flooder"
    holds "$(ask '{"op":"exec.abort","exec":"e1"}')" .ok
    holds "$(<"$SBX/replies/e1")" '.error.code == "exec_aborted"'
}

@test "a session that asks for a huge stored reply again and again has to pause" {
    needs_plain_build 'the pause is a multiple of the work, which takes many seconds there'
    mount_session agent
    request=$(shell_exec 'yes | head -c 6M' '"idempotency_key":"k","stdout_cap":9000000')
    ask "$request" >/dev/null
    for i in {1..100}; do echo "{\"id\":\"$i\",${request#\{}"; done >flood
    run ! dd if=flood of="$SBX/ctl" bs=64k oflag=nonblock
    contains "$output" 'Resource temporarily unavailable'
    [ -e "$SBX/replies/1" ]
    [ ! -e "$SBX/replies/50" ]
    holds "$(ask '{"op":"status"}')" .ok
}

@test "unfinished requests cannot fill the sidecar's memory" {
    mount_session agent
    run -1 python3 -IS -c '
import os, sys
for count in range(100):
    fd, text = os.open(sys.argv[1], os.O_WRONLY), b"{\"x\":\"" + b"x" * 1000000
    while text:
        text = text[os.write(fd, text):]
    print(count, flush=True)' "$SBX/ctl"
    contains "$output" $'\n32\nTraceback'
    contains "$(<"$SBX/denials")" 'unfinished requests'
    wait_for ask '{"op":"status"}'
}

@test "when the sidecar dies, a wait fails, files keep working, and ctl comes back" {
    mount_session agent
    shell_exec 'sleep 4242' '"id":"1"' >"$SBX/ctl"
    wait_for sleepers_are 1
    exec {reply}<"$SBX/replies/1"
    cat <&"$reply" 2>complaint &
    wait_for is_waiting $!
    crash_sidecar
    wait $! || true
    contains "$(<complaint)" 'Input/output error'
    wait_for sleepers_are 0
    equals "$(<"$SBX/../a/file")" public
    holds "$(ask "$(shell_exec true)")" '.result.exit_code == 0'
}
