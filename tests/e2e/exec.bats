# The exec operation with captured output, and `sbxfs ctl`.
load requests

@test "the reply has both outputs, the exit code and the reason, and names session and run" {
    run -0 sbxfs ctl "$(shell_exec 'echo $SBXFS_RUN; cat file >&2; exit 3' '"id":"x"')"
    holds "$output" '.id == "x" and .ok' '.result.stdout == .result.run + "\n"' \
        '.result | .stderr == "public\n" and .exit_code == 3 and .reason == "exited"' \
        '.result | .session == "default" and .denials == []'
}

@test "a signal, a timeout and a missing program each show in the reply" {
    run -0 sbxfs ctl "$(shell_exec 'kill -TERM $$')"
    holds "$output" '.result | .reason == "signaled" and .exit_code == 143'
    run -0 sbxfs ctl "$(shell_exec 'sleep 4242 & sleep 4242' '"timeout_seconds":0.2')"
    holds "$output" '.result | .reason == "timeout" and .exit_code == 124'
    sleepers_are 0
    run -0 sbxfs ctl '{"op":"exec","argv":["no-such-program"]}'
    holds "$output" '.result | .exit_code == 127 and (.stderr | contains("no-such-program"))'
}

@test "there is no terminal unless one is asked for" {
    run -0 sbxfs ctl "$(shell_exec 'test -t 0 || test -t 1 || test -t 2 || (: </dev/tty) || echo none')"
    holds "$output" '.result.stdout == "none\n"'
    run -0 sbxfs ctl "$(shell_exec 'stty size </dev/tty; cat' '"tty":true,"columns":99,"rows":7')"
    holds "$output" '.result.stdout == "7 99\r\n"'
}

@test "arguments, environment, directory and input arrive unchanged" {
    mkdir 'a/sub dir'
    run -0 sbxfs ctl <<'JSON'
{"op": "exec", "cwd": "sub dir", "env": {"X": "a b\n$c"}, "stdin": "é\r\n",
 "argv": ["sh", "-c", "printf '[%s]' \"$@\" \"$X\" \"$PWD\"; cat", "sh", "", "--x", "'; $(id)"]}
JSON
    holds "$output" '.result.stdout == "[][--x][\u0027; $(id)][a b\n$c][/a/sub dir]é\r\n"'
}

@test "bytes that are not text travel as base64" {
    head -c 300000 /dev/urandom | base64 -w 0 >data
    run -0 sbxfs ctl <<<"{\"op\":\"exec\",\"argv\":[\"cat\"],\"stdin_base64\":\"$(<data)\"}"
    jq -j .result.stdout_base64 <<<"$output" | cmp - data
    holds "$output" '.result | (has("stdout") | not) and .stderr == ""'
    run -0 sbxfs ctl "$(shell_exec 'head -c 600000 /dev/zero | tr -c x \\\\1; printf \\\\1 >&2')"
    holds "$output" '.result | .stdout_base64 == "AQEB" * 200000 and .stderr == "\u0001"'
}

@test "an exec through a bare mount is confined, and reports its denials" {
    mount_session agent
    run -0 ask "$(shell_exec "cat /b/secret.txt $T/work/b/secret.txt /a/file | cat; echo x >/b/new; grep CapEff /proc/self/status")"
    holds "$output" '.result.stdout == "public\nCapEff:\t0000000000000000\n"' \
        '.result.denials[0] | (.path | startswith("/b")) and (.reason | contains("not allowed"))'
    equals "$(ls b)" secret.txt
    holds "$(tail -n 1 "$SBX/history")" '.id == "asked" and .exit_code == 0 and .argv[0] == "sh"'
}

@test "an exec sees what the host changed just before" {
    for content in one two six; do
        echo $content >a/file
        touch -d 2020-01-01 a/file
        contains "$(sbxfs ctl '{"op":"exec","argv":["cat","file"]}')" "\"stdout\":\"$content\\n\""
    done
}

@test "an exec from inside a run shares its /tmp and extra paths, and gets no more" {
    unset SBXFS_POLICY
    mkdir "$T/extra"
    echo more >"$T/extra/file"
    request=$(shell_exec "cat /tmp/note $T/extra/file; echo back >/tmp/answer; echo no >$T/extra/file")
    run -0 sbxfs run -q --read "$T/extra" -- \
        sh -c 'echo hello >/tmp/note; sbxfs ctl "$1"; cat /tmp/answer >answer' sh "$request"
    holds "$output" '.result | .stdout == "hello\nmore\n" and .exit_code != 0'
    equals "$(cat answer "$T/extra/file")" $'back\nmore'
    run -0 sbxfs run -q -- sbxfs ctl "$request"
    holds "$output" '.result.stdout == ""'
}

@test "an exec has its profile's network and user, and from inside a run no more than that" {
    echo '  online: {exec: true, network: host, user: nobody}' >>policy.yaml
    open_session online
    script='readlink /proc/self/ns/net >/dev/stdout; id -un >/dev/stderr'
    run -0 sbxfs ctl "$(shell_exec "$script" '"session":"online","cwd":"/tmp"')"
    holds "$output" ".result.stdout == \"$(readlink /proc/self/ns/net)\\n\"" '.result.stderr == "nobody\n"'
    run -0 sbxfs run -s online --net none -C /tmp -- sbxfs ctl "$(shell_exec "$script" '"cwd":"/tmp"')"
    contains "$output" '"stdout":"net:['
    lacks "$output" "$(readlink /proc/self/ns/net)"
}

@test "execs in a named run are bound to its session" {
    open_session agent
    open_session other
    sbxfs ctl '{"op":"run.open","run":"job"}'
    refused "$(shell_exec true '"run":"job"')" session_not_ready run.bind
    sbxfs ctl '{"op":"run.bind","run":"job","session":"agent"}'
    refused "$(shell_exec true '"run":"job","session":"other"')" run_not_found
    run -0 sbxfs ctl "$(shell_exec 'echo $SBXFS_RUN' '"run":"job"')"
    holds "$output" '.result | .session == "agent" and .run == "job" and .stdout == "job\n"'
}

@test "an exec from inside a run ends with that run" {
    sbxfs run -s agent -- sh -c 'echo "$1" >/.sbx/ctl; until test -e /tmp/up; do sleep 0.02; done' \
        sh "$(shell_exec 'touch /tmp/up; sleep 4242' '"id":"1"')"
    wait_for sleepers_are 0
    wait_for sh -c 'sbxfs run -s agent -- cat /.sbx/history | grep -q aborted'
}

@test "an unknown or foreign target is refused by name" {
    open_session other
    refused '{"op":"exec","session":"nobody","argv":["true"]}' session_not_found
    refused '{"op":"exec","run":"nothing","argv":["true"]}' run_not_found
    mount_session agent
    holds "$(ask "$(shell_exec 'touch /b/ran' '"session":"other"')")" '.error.code == "session_forbidden"'
    [ ! -e b/ran ]
    holds "$(ask "$(shell_exec true '"session":"agent"')")" .ok
}

@test "a session that is closing is not ready" {
    open_session agent
    begin_talk
    say "$(shell_exec 'sleep 4242' '"id":"long","session":"agent"')"
    wait_for sleepers_are 1
    # A stopped launcher keeps the close from finishing.
    launcher=$(pgrep -P "$(sidecar_pid)")
    kill -STOP "$launcher"
    say '{"id":"close","op":"session.close","session":"agent"}' \
        "$(shell_exec 'touch ran' '"id":"late","session":"agent"')"
    holds "$(reply_to late)" '.error.code == "session_not_ready"'
    kill -CONT "$launcher"
    holds "$(reply_to close)" .ok
    holds "$(reply_to long)" '.error.code == "exec_aborted"'
    [ ! -e a/ran ]
}

@test "a new session inherits nothing from an old one of its name" {
    request=$(shell_exec 'cat ~/count /.sbx/history; echo old >~/count' '"idempotency_key":"k"')
    sbxfs run -s agent -- sbxfs ctl "$request"
    sbxfs close agent
    run -0 sbxfs run -s agent -- sbxfs ctl "${request/old/new}"
    holds "$output" '.result.stdout == ""'
}

@test "a profile can forbid exec, and a changed policy counts at once" {
    open_session idle
    refused "$(shell_exec 'touch ran' '"session":"idle"')" op_forbidden 'exec: true'
    [ ! -e a/ran ]
    sed -i 's/exec: false/exec: true/' policy.yaml
    sbxfs ctl "$(shell_exec 'touch ran' '"session":"idle"')"
    rm a/ran
    sed -i 's/exec: true/exec: false/' policy.yaml
    refused "$(shell_exec 'touch ran' '"session":"idle"')" op_forbidden
    [ ! -e a/ran ]
}

@test "each output has its own cap, and passing it kills the whole tree" {
    run -0 sbxfs ctl "$(shell_exec 'printf 12345; printf abc >&2' '"stdout_cap":5,"stderr_cap":3')"
    holds "$output" '.result | .stdout == "12345" and .stderr == "abc"'
    run -1 sbxfs ctl "$(shell_exec 'setsid sleep 4242 & printf 123456; sleep 4242' '"stdout_cap":5')"
    holds "$output" '.error | .code == "exec_output_limit" and .details.stdout == "12345"'
    sleepers_are 0
    run -1 sbxfs ctl "$(shell_exec 'printf 123456; printf abcd >&2' '"stderr_cap":3')"
    holds "$output" '.error.message | contains("stderr_cap")' \
        '.error.details | .stdout == "123456" and .stderr == "abc"'
}

@test "the cap is 1 MiB unless the profile or the request sets another" {
    run -1 sbxfs ctl '{"op":"exec","argv":["yes"]}'
    holds "$output" '.error.details.stdout | length == 1048576'
    open_session small
    run -1 sbxfs ctl '{"op":"exec","session":"small","argv":["yes"]}'
    holds "$output" '.error.details.stdout | length == 100'
}

@test "an abort kills the whole tree, and gives the output so far" {
    begin_talk
    say "$(shell_exec "trap '' TERM; echo early; setsid sleep 4242 & sleep 4242" '"id":"1"')"
    wait_for sleepers_are 2
    sbxfs ctl '{"op":"exec.abort","exec":"1"}'
    holds "$(reply_to 1)" '.error | .code == "exec_aborted" and .details.stdout == "early\n"'
    sleepers_are 0
    refused '{"op":"exec.abort","exec":"1"}' exec_invalid 'no exec'
}

@test "a session cannot abort or feed the execs of others" {
    mount_session other
    shell_exec 'sleep 4242' '"id":"1","stream":true' >"$SBX/ctl"
    wait_for sleepers_are 1
    mount_session agent
    holds "$(ask '{"op":"exec.abort","exec":"1"}')" '.error.code == "exec_invalid"'
    holds "$(ask '{"op":"exec.stdin","exec":"1","eof":true}')" '.error.code == "exec_invalid"'
    sleepers_are 1
    sbxfs ctl '{"op":"session.interrupt","session":"other"}'
    holds "$(cat "$T/mnt/other/.sbx/replies/1")" '.error.code == "exec_aborted"'
}

@test "a command ends when its caller leaves" {
    begin_talk
    say "$(shell_exec 'sleep 4242')"
    wait_for sleepers_are 1
    kill -9 "$talker"
    wait_for sleepers_are 0
}

@test "a command that keeps its own pipe locked holds up nobody else" {
    # splice(2) holds the pipe's lock while it waits for its source.
    cat >a/hold.py <<'PYTHON'
import os, socket, time
while not os.path.exists("go"):
    time.sleep(0.01)
pair = socket.socketpair()
os.write(1, b"x")
os.splice(pair[0].fileno(), 1, 1)
PYTHON
    begin_talk
    say '{"id":"1","op":"exec","argv":["python3","-IS","hold.py"]}'
    wait_for pgrep -x python3
    kill -STOP "$(sidecar_pid)"
    touch a/go
    wait_for grep -q unix_stream "/proc/$(pgrep -x python3)/wchan"
    kill -CONT "$(sidecar_pid)"
    timeout 30 sbxfs ctl '{"op":"exec","argv":["true"]}'
    say '{"id":"2","op":"exec.abort","exec":"1"}'
    holds "$(reply_to 1)" '.error | .code == "exec_aborted" and .details.stdout == "x"'
}

@test "a request past a limit names the field and the limit, and starts nothing" {
    words() { head -c $(($1 * $2)) /dev/zero | tr '\0' x | fold -w "$2" | sed 's/.*/,"&"/' | tr -d '\n'; }
    with_words() { echo "{\"op\":\"exec\",\"argv\":[\"sh\",\"-c\",\"touch ran\"$(words "$@")]}"; }
    refused "$(with_words 1022 1)" exec_invalid argv 1024
    refused "$(with_words 1 131072)" exec_invalid 'argv[3]' '128 KiB'
    refused "$(with_words 9 120000)" exec_invalid argv '1 MiB'
    refused '{"op":"exec","argv":[]}' exec_invalid argv
    refused "$(shell_exec 'touch ran' '"session":"../x"')" exec_invalid session '1 to 64'
    refused "$(shell_exec 'touch ran' '"run":"-x"')" exec_invalid run '1 to 64'
    refused "$(shell_exec 'touch ran' '"env":{"A=B":"c"}')" exec_invalid env A=B
    refused "$(shell_exec 'touch ran' '"stdout_cap":16777217')" exec_invalid stdout_cap 16777216
    refused "$(shell_exec 'touch ran' '"stderr_cap":-1')" exec_invalid stderr_cap
    refused "$(shell_exec 'touch ran' '"timeout_seconds":601')" exec_invalid timeout_seconds 600
    refused "$(shell_exec 'touch ran' '"tty":true,"rows":0')" exec_invalid rows 65535
    refused "$(shell_exec 'touch ran' '"stdin_base64":"*"')" exec_invalid stdin_base64
    refused "$(shell_exec 'touch ran' '"cwd":"/a/missing"')" exec_invalid cwd /a/missing
    refused "$(shell_exec 'touch ran' '"timout_seconds":1')" invalid_request 'did you mean'
    [ ! -e a/ran ]
    for fitting in '1021 1' '8 131000' '1 131071'; do
        # shellcheck disable=SC2086 # two arguments
        with_words $fitting | sbxfs ctl
        rm a/ran
    done
}

@test "a credential reaches the command, and nothing that sbxfs keeps or shows" {
    open_session agent
    begin_talk
    say "$(shell_exec 'echo $FORGE_TOKEN | tee seen; echo x${FORGE_TOKEN}x >&2; sleep 4242' \
        '"id":"1","session":"agent","credentials":["forge"],"idempotency_key":"k"')"
    wait_for sleepers_are 1
    lacks "$(ps -eww -o args)" s3cr3t
    kill "$(pgrep -xf 'sleep 4242')"
    holds "$(reply_to 1)" '.result | .stdout == "***\n" and (.stderr | startswith("x***x\n"))'
    equals "$(<a/seen)" s3cr3t-t0ken
    lacks "$(sbxfs log --json)" s3cr3t
    end_talk
    sbxfs stop
    grep -rqa 'x\*\*\*x' "$T/state"
    run -1 grep -rla s3cr3t "$T/state"
}

@test "a credential is given only by name, and only if the profile lists it" {
    open_session agent
    run -0 sbxfs ctl "$(shell_exec 'echo ${FORGE_TOKEN-unset}' '"session":"agent"')"
    holds "$output" '.result.stdout == "unset\n"'
    refused "$(shell_exec 'touch ran' '"session":"agent","credentials":["cloud"]')" credential_forbidden
    refused "$(shell_exec 'touch ran' '"credentials":["forge"]')" credential_forbidden
    rm token
    refused "$(shell_exec 'touch ran' '"session":"agent","credentials":["forge"]')" unavailable forge
    [ ! -e a/ran ]
}

@test "a command cannot fetch a credential that its own caller withheld" {
    open_session agent
    shell_exec 'echo ${#FORGE_TOKEN}' '"credentials":["forge"]' >a/request
    run -0 sbxfs ctl "$(shell_exec 'sbxfs ctl <request' '"session":"agent"')"
    holds "$output" '.result.stdout | fromjson | .error.code == "credential_forbidden"'
    run -0 sbxfs ctl "$(shell_exec 'sbxfs ctl <request' '"session":"agent","credentials":["forge"]')"
    holds "$output" '.result.stdout | fromjson | .result.stdout == "12\n"'
}

@test "a cap never lets the first half of a credential through" {
    open_session agent
    run -1 sbxfs ctl "$(shell_exec 'echo is $FORGE_TOKEN' '"session":"agent","credentials":["forge"],"stdout_cap":9')"
    holds "$output" '.error.details.stdout == "is "'
}

@test "sbxfs ctl takes requests as editors save them, and goes on after a bad one" {
    printf '\xef\xbb\xbf{\r\n  "op": "exec",\r\n  "argv": ["echo", "one"]\r\n}\r\n\r\n' >requests
    printf '{"op":"exec",}\n{"op":"exec","argv":["echo","two"]}' >>requests
    run -1 sbxfs ctl <requests
    holds "$(jq -s . <<<"$output")" 'map(.result.stdout) == ["one\n", null, "two\n"]' \
        '.[1].error | .code == "invalid_request" and (.message | contains("column"))'
}

@test "an array of requests, or one that is too long, is refused as a whole" {
    printf '[\n  %s,\n  %s\n]\n' "$(shell_exec 'touch ran')" "$(shell_exec 'touch ran')" >array
    run -1 sbxfs ctl <array
    holds "$output" '.error.message | contains("not an array")'
    shell_exec 'touch ran' "\"stdin\":\"$(head -c 1M /dev/zero | tr '\0' x)\"" >long
    run -1 sbxfs run -- sbxfs ctl <long
    holds "$output" '.error | .code == "limit_exceeded" and .details.limit == 1048576'
    [ ! -e a/ran ]
    sbxfs ctl <long
    [ -e a/ran ]
}

@test "an ordinary user can use exec, through the socket and through a mount" {
    mkdir mnt
    give_to_user
    run -0 as_user sbxfs ctl '{"op":"exec","argv":["id","-un"]}'
    holds "$output" '.result.stdout == "nobody\n"'
    as_user mount.fuse.sbxfs policy.yaml mnt -o session=agent
    run -0 as_user sh -c 'echo "$1" >mnt/.sbx/ctl && cat mnt/.sbx/replies/1' sh \
        "$(shell_exec 'cat file' '"id":"1"')"
    holds "$output" '.result.stdout == "public\n"'
}
