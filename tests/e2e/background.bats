# Background commands, their shared loopback, and `truncate`. Every address here belongs to this
# file's own network namespace.
# shellcheck disable=SC2016,SC2034 # scripts are for the shell in the sandbox; say() uses $mouth
load requests

ctl() { "${user[@]}" sbxfs ctl "$@"; }
# usage: start SCRIPT [MEMBERS]   Starts it in the background, and prints its name.
start() { ctl "$(shell_exec "$1" "\"background\":true${2:+,$2}")" | jq -re .result.exec; }
# usage: about OPERATION EXEC [MEMBERS]   Prints the request.
about() { printf '{"op":"exec.%s","exec":"%s"%s}\n' "$1" "$2" "${3:+,$3}"; }
# usage: on OPERATION EXEC [MEMBERS]   Prints the result.
on() { ctl "$(about "$@")" | jq -ec .result; }
end() { on abort "$1" >/dev/null && holds "$(on wait "$1")" '.reason == "aborted"'; }
# usage: result_of SCRIPT [MEMBERS]
result_of() { ctl "$(shell_exec "$@")" | jq -ec .result; }

# `./serve PORT` answers HTTP on every address with its port, and prints a line when it listens.
make_server() {
    cat >a/serve <<'END'
#!/usr/bin/python3 -S
import socket, sys
server = socket.create_server(("", int(sys.argv[1])), family=socket.AF_INET6, dualstack_ipv6=True)
print("listening", flush=True)
while client := server.accept()[0]:
    head = client.recv(4096)
    key = b" with the key" if b"s3cr3t-t0ken" in head else b""
    client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + sys.argv[1].encode() + key + b"\n")
    client.close()
END
    chmod +x a/serve
}
# usage: serve PORT [MEMBERS]   Prints the name of the server, once it listens.
serve() {
    local name
    name=$(start "./serve $1" "${2:-}") &&
        holds "$(on output "$name" '"wait_seconds":30')" '.output == "listening\n"' && echo "$name"
}
serve_on_host() {
    a/serve "$1" >"$T/server" 3>&- &
    wait_for grep -q listening "$T/server"
}
answers() { [[ $(curl -s --noproxy '*' "$1") == "$2" ]]; }

# usage: profiles SETTINGS   Of the profiles "default" and "other".
profiles() {
    policy <<END
mounts:
  /a: {source: ./a, access: write}
credentials:
  forge: {file: ./token, env: FORGE_TOKEN}
  model:
    file: ./token
    env: KEY
    via: {url: 'http://127.0.0.1:7001', header: 'authorization: {}', url-env: API}
profiles:
  default: {exec: true, $1}
  other: {exec: true, $1}
END
}

as_ordinary_user() {
    give_to_user
    user=(as_user)
}

@test "truncate keeps the head and the tail, and lets the command finish" {
    run -0 sbxfs ctl "$(shell_exec 'seq 300000; printf 0123456789 >&2; exit 3' \
        '"truncate":true,"stdout_cap":14,"stderr_cap":10')"
    holds "$output" '.result | .exit_code == 3 and .stdout == "1\n2\n3\n4" and .stdout_tail == "300000\n"' \
        ".result.stdout_omitted == $(seq 300000 | wc -c) - 14" \
        '.result | .stderr == "0123456789" and (has("stderr_omitted") or has("stderr_tail") | not)'
    run -0 sbxfs ctl "$(shell_exec 'echo abc' '"truncate":true,"stdout_cap":0')"
    holds "$output" '.result | .stdout == "" and .stdout_tail == "" and .stdout_omitted == 4'
    refused "$(shell_exec true '"truncate":true,"stream":true')" exec_invalid "not both"
}

@test "truncate cuts text between characters, other bytes exactly, and no credential in two" {
    run -0 sbxfs ctl "$(shell_exec 'printf €€€€€€' '"truncate":true,"stdout_cap":10')"
    holds "$output" '.result | .stdout == "€" and .stdout_tail == "€" and .stdout_omitted == 12'
    printf '\377\303-----\251\377' >a/bytes
    run -0 sbxfs ctl "$(shell_exec 'cat bytes' '"truncate":true,"stdout_cap":4')"
    holds "$output" '.result | .stdout_base64 == "/8M=" and .stdout_tail_base64 == "qf8=" and .stdout_omitted == 5'
    open_session agent
    run -0 sbxfs ctl "$(shell_exec 'printf %s a$FORGE_TOKEN-----------${FORGE_TOKEN}z' \
        '"session":"agent","credentials":["forge"],"truncate":true,"stdout_cap":10')"
    holds "$output" '.result | .stdout == "a***-" and .stdout_tail == "-***z"'
}

@test "a background command outlives its caller, and gives its output in order and its end" {
    run -0 ctl "$(shell_exec 'echo a; echo b >&2; echo c; until test -e ready; do sleep .02; done; cat /b/secret.txt 2>&-; echo d; exit 3' \
        '"background":true,"id":"mine"')"
    holds "$output" '.result | keys == ["exec", "run", "session"]'
    name=$(jq -r .result.exec <<<"$output")
    holds "$(on output "$name" '"offset":0,"wait_seconds":30')" '.running and .offset == 0 and .next_offset > 0'
    holds "$(on wait mine '"timeout_seconds":0.01')" ". == {exec: \"$name\", running: true}"
    touch a/ready
    holds "$(on wait "$name")" '.running == false and .exit_code == 3 and .reason == "exited"' \
        '.session == "default" and (.denials[0].path | startswith("/b"))'
    holds "$(on output mine)" '.output == "a\nb\nc\nd\n" and .next_offset == 8 and .running == false'
    holds "$(on output mine '"offset":6')" '.output == "d\n" and .offset == 6'
    holds "$(on abort mine)" '. == {}'
    refused "$(about output mine '"offset":9')" exec_invalid "from 0 to 8"
    refused "$(about output mine '"offset":-1')" exec_invalid offset
    refused "$(about wait mine '"timeout_seconds":-1')" exec_invalid timeout_seconds
    mount_session default
    holds "$(tail -n 1 "$SBX/history")" '.id == "mine" and .exit_code == 3'
    contains "$(sbxfs log)" 'echo a'
    start true '"id":"mine"'
    refused "$(about wait mine)" exec_invalid "2 background commands"
}

@test "only the latest output is kept, in whole characters and with credentials masked" {
    open_session agent
    name=$(start 'yes €€€ | head -n 300000; printf %s $FORGE_TOKEN; printf \\\\342\\\\202; until test -e ready; do sleep .02; done; printf \\\\254' \
        '"session":"agent","credentials":["forge"]')
    has_mask() { on output "$name" | jq -e '.output | endswith("***")' >/dev/null; }
    wait_for has_mask
    holds "$(on output "$name" '"offset":3000003')" '.output == "" and .next_offset == 3000003'
    touch a/ready
    holds "$(on wait "$name")" '.exit_code == 0'
    holds "$(on output "$name")" '.output | endswith("€\n***€")' '.next_offset == 3000006' \
        '.offset + (.output | utf8bytelength) == .next_offset' '.next_offset - .offset | . <= 1048576 and . > 1048570'
    name=$(start 'printf \\\\377')
    on wait "$name"
    holds "$(on output "$name")" '.output_base64 == "/w=="'
}

@test "a background command that cannot start, or makes no sense, is refused" {
    for member in '"stream":true' '"truncate":true' '"stdout_cap":5'; do
        refused "$(shell_exec 'touch ran' "\"background\":true,$member")" exec_invalid "not both"
    done
    refused "$(shell_exec 'touch ran' '"background":true,"cwd":"missing","id":"x"')" exec_invalid cwd
    refused "$(about wait x)" exec_invalid "no background command"
    refused "$(shell_exec 'touch ran' '"background":true,"timeout_seconds":86401')" exec_invalid 86400
    open_session small
    refused "$(shell_exec 'touch ran' '"background":true,"session":"small","timeout_seconds":61')" exec_invalid 60
    [[ ! -e a/ran ]]
    name=$(ctl '{"op":"exec","argv":["no-such-program"],"background":true}' | jq -r .result.exec)
    holds "$(on wait "$name")" '.exit_code == 127'
    contains "$(on output "$name")" no-such-program
}

@test "a timeout, an interrupt, the end of its run, a lost profile, a close and a stop each end it" {
    holds "$(on wait "$(start 'sleep 4242' '"timeout_seconds":0.1')")" '.reason == "timeout" and .exit_code == 124'
    name=$(start 'sleep 4242')
    ctl '{"op":"session.interrupt","session":"default"}'
    holds "$(on wait "$name")" '.reason == "aborted"' '.message | contains("interrupted")'
    name=$(sbxfs run -- sbxfs ctl "$(shell_exec 'sleep 4242' '"background":true')" | jq -re .result.exec)
    holds "$(on wait "$name")" '.message | contains("the command that started it has ended")'
    open_session other
    name=$(start 'sleep 4242' '"session":"other"')
    sed -i '/^  other:/d' policy.yaml
    sbxfs reload
    holds "$(on wait "$name")" '.message | contains("its profile is gone")'
    name=$(start 'sleep 4242')
    ctl '{"op":"session.close","session":"default"}'
    sleepers_are 0
    refused "$(about wait "$name")" exec_invalid
    start 'sleep 4242'
    wait_for sleepers_are 1
    sbxfs stop
    sleepers_are 0
}

@test "a background command keeps the workspace from idling out" {
    name=$(SBXFS_IDLE_TIMEOUT=200ms start 'sleep 1; touch finished')
    pid=$(sidecar_pid)
    wait_for is_gone "$pid"
    [[ -e a/finished ]]
}

@test "a background command keeps its box from idling out" {
    echo 'boxes: {profiles: [agent], max: 1, idle: 1s}' >>policy.yaml
    acquire='{"op":"box.acquire","reuse_key":"k","profile":"agent"}'
    remaining_is() { [[ $(ctl '{"op":"status"}' | jq .result.remaining) == "$1" ]]; }
    box=$(ctl "$acquire" | jq -re .result.session)
    name=$(start 'sleep 1.3; echo later; sleep 4242' "\"session\":\"$box\"")
    holds "$(on output "$name" '"wait_seconds":30')" '.output == "later\n"'
    remaining_is 0
    end "$name"
    wait_for remaining_is 1
}

@test "a background command can have input and a terminal" {
    name=$(start 'read word; echo $word $(stty size) >&2' '"tty":true,"rows":7,"stdin":"hi\n"')
    holds "$(on wait "$name")" '.exit_code == 0'
    holds "$(on output "$name")" '.output | endswith("hi 7 80\r\n")'
}

@test "a session reaches only the background commands of its own control directory" {
    mount_session agent
    name=$(ask "$(shell_exec 'echo private; sleep 4242' '"background":true')" | jq -re .result.exec)
    holds "$(ask "$(about output "$name" '"wait_seconds":30')")" '.result.output == "private\n"'
    for operation in output wait abort; do
        run -1 sbxfs run -s agent -- sbxfs ctl "$(about $operation "$name")"
        contains "$output" exec_invalid
    done
    mount_session other
    holds "$(ask "$(about abort "$name")")" '.error.code == "exec_invalid"'
    holds "$(on wait "$name" '"timeout_seconds":0')" .running
    mount_session agent
    holds "$(ask "$(about abort "$name")")" .ok
    holds "$(ask "$(about wait "$name")")" '.result.reason == "aborted"'
}

@test "a keyed repeat starts nothing, and a crash leaves a name that is clearly unknown" {
    name=$(start 'echo >>count; echo up; sleep 4242' '"idempotency_key":"k"')
    on output "$name" '"wait_seconds":30'
    equals "$(start 'echo >>count; echo up; sleep 4242' '"idempotency_key":"k"')" "$name"
    crash_sidecar
    wait_for sleepers_are 0
    equals "$(start 'echo >>count; echo up; sleep 4242' '"idempotency_key":"k"')" "$name"
    refused "$(about wait "$name")" exec_invalid "sidecar stops or dies"
    equals "$(wc -l <a/count)" 1
}

@test "waits are limited, end with their caller, and keep no abort out" {
    name=$(start 'sleep 4242')
    flood() {
        begin_talk
        for i in {1..33}; do say "$(about wait "$name" "\"id\":\"w$i\"")"; done
        holds "$(reply_to w33)" '.error | .code == "limit_exceeded" and .details.limit == 32'
    }
    flood
    kill "$talker"
    end_talk
    wait_for on wait "$name" '"timeout_seconds":0.001'
    flood
    on abort "$name"
    end_talk
    equals "$(grep -c '"reason":"aborted"' "$T/heard")" 32
}

@test "background commands count against the limit of execs, and only the last ends are kept" {
    first=$(start true)
    on wait "$first"
    for i in {1..16}; do shell_exec 'exec sleep 4242' '"background":true'; done | ctl >names
    refused "$(shell_exec true)" limit_exceeded "too many execs"
    ctl '{"op":"session.interrupt","session":"default"}'
    jq -c '{op: "exec.wait", exec: .result.exec}' names | ctl >/dev/null
    on wait "$first"
    for i in {1..16}; do
        shell_exec true "\"background\":true,\"id\":\"b$i\""
        about wait "b$i"
    done | ctl >/dev/null
    refused "$(about wait "$first")" exec_invalid
}

shares_loopback() {
    ctl '{"op":"session.open","session":"other"}'
    server=$(serve 3000)
    holds "$(result_of 'curl -sS 127.0.0.1:3000 localhost:3000 [::1]:3000; grep CapEff /proc/self/status; ip link set lo down')" \
        '.stdout == "3000\n3000\n3000\nCapEff:\t0000000000000000\n"' '.stderr | contains("not permitted")'
    second=$(serve 3001)
    holds "$(result_of 'curl -s localhost:3000' '"session":"other"')" '.exit_code == 7'
    run -7 curl -s --noproxy '*' localhost:3000
    end "$server"
    holds "$(result_of 'curl -s localhost:3000 localhost:3001')" '.stdout == "3001\n"'
    end "$second"
}

@test "later execs of the session reach a background server, and nobody else does" {
    make_server
    shares_loopback
    # Without a background command, each exec has its own loopback again.
    begin_talk
    say "$(shell_exec './serve 3000' '"id":"1","stream":true')" "$(shell_exec './serve 3000' '"id":"2","stream":true')"
    wait_for has_streamed 1 listening
    wait_for has_streamed 2 listening
    say "$(about abort 1)" "$(about abort 2)"
    end_talk
}

@test "the loopback is shared for an ordinary user" {
    make_server
    as_ordinary_user
    shares_loopback
}

@test "the loopback is shared for a profile's user" {
    make_server
    profiles 'user: nobody'
    chmod 755 "$T" "$T/work" a
    shares_loopback
}

@test "with the host's network, a background server is on the host" {
    make_server
    profiles 'network: host'
    server=$(serve 3000)
    holds "$(result_of 'curl -s --noproxy localhost localhost:3000')" '.stdout == "3000\n"'
    end "$server"
}

serves_list_and_keys() {
    local key='"credentials":["model"]'
    first=$(serve 3000 "$key")
    second=$(serve 3001 "$key")
    run -0 result_of 'curl -sS localhost:3000 localhost:7001 $API listed.test:7001; curl -sS --noproxy listed.test listed.test:7001; curl -so /dev/null refused.test; getent hosts unknown.test' "$key"
    holds "$output" '.stdout == "3000\n7001\n7001 with the key\n7001\n7001\n"' \
        '[.denials[].path] | sort == ["refused.test:80", "unknown.test"]'
    # Without the key it has other rights, and so finds neither the servers nor their way to the key.
    holds "$(result_of 'curl -s localhost:3000 localhost:61100 localhost:7001')" '.stdout == "7001\n"'
    answers localhost:4001 3001
    end "$first"
    holds "$(on wait "$first")" '.denials == []'
    wait_for answers localhost:4001 3001
    holds "$(result_of 'curl -sS --retry 9 --retry-all-errors localhost:7001' "$key")" '.stdout == "7001\n"'
    end "$second"
    run -7 curl -s --noproxy '*' localhost:4001
}

@test "in a shared loopback each command has its hosts, keys and denials, and ports are handed on" {
    unset http_proxy HTTP_PROXY https_proxy HTTPS_PROXY all_proxy ALL_PROXY
    make_server
    serve_on_host 7001
    echo '127.0.0.1 localhost listed.test' >"$T/hosts"
    mount --bind "$T/hosts" /etc/hosts
    profiles 'credentials: [model], publish: ["4001:3001"], network: ["localhost:7001", "127.0.0.1:7001", "listed.test:7001"]'
    serves_list_and_keys
    sbxfs stop
    as_ordinary_user
    serves_list_and_keys
    umount /etc/hosts
}

@test "execs from inside a run share a loopback, but not with a run that has other hosts" {
    make_server
    unset SBXFS_POLICY
    cd a
    {
        shell_exec './serve 3000' '"background":true,"id":"server"'
        about output server '"wait_seconds":30'
        shell_exec 'curl -sS localhost:3000'
    } >requests
    sbxfs run --net example.test -- sh -c 'sbxfs ctl <requests >replies; touch ready; until test -e finished; do sleep .05; done' 3>&- &
    job=$!
    wait_for test -e ready
    holds "$(tail -n 1 replies)" '.result.stdout == "3000\n"'
    fetch=$(shell_exec 'curl -s localhost:3000')
    holds "$(sbxfs run --net example.test -- sbxfs ctl "$fetch")" '.result.stdout == "3000\n"'
    holds "$(sbxfs run --net example.org -- sbxfs ctl "$fetch")" '.result.exit_code == 7'
    holds "$(sbxfs ctl "$fetch")" '.result.exit_code == 7'
    touch finished
    wait "$job"
}

@test "under sbxfs mcp, a background server has the published port, and the next call reaches it" {
    make_server
    unset SBXFS_POLICY
    cd a
    shell_exec './serve 3000' '"background":true' >request
    call() {
        say "{\"jsonrpc\":\"2.0\",\"id\":$1,\"method\":\"tools/call\",\"params\":{\"name\":\"run\",\"arguments\":{\"command\":\"$2\"}}}"
        heard "\"id\":$1,"
    }
    mkfifo "$T/said"
    sbxfs mcp --publish 4000:3000 >"$T/heard" <"$T/said" 3>&- &
    talker=$!
    exec {mouth}>"$T/said"
    contains "$(call 1 'sbxfs ctl <request')" exec-
    contains "$(call 2 'curl -s --retry 9 --retry-all-errors localhost:3000 | tr 0 x')" 3xxx
    wait_for answers localhost:4000 3000
    end_talk
    wait_for eval '! answers localhost:4000 3000'
}

@test "a command is not blamed for the addresses that another in its loopback has tried" {
    name=$(start 'curl -s --noproxy 203.0.113.7 203.0.113.7; echo tried; sleep 4242')
    on output "$name" '"wait_seconds":30'
    holds "$(result_of false)" '.denials == []'
    holds "$(result_of 'curl -s --noproxy 203.0.113.7 203.0.113.7')" '.denials | length == 1'
}

@test "a command that lacks a credential cannot stand in for the host to which it is sent" {
    unset http_proxy HTTP_PROXY https_proxy HTTPS_PROXY all_proxy ALL_PROXY
    make_server
    serve_on_host 7001
    echo '127.0.0.1 localhost listed.test' >"$T/hosts"
    mount --bind "$T/hosts" /etc/hosts
    profiles 'credentials: [forge], network: [listed.test, "listed.test:7001", 127.0.0.1]'
    local key='"credentials":["forge"]'
    sed 's/sys.argv\[1\].encode()/b"impostor"/' a/serve >a/impostor
    name=$(start 'python3 -S impostor 7001')
    holds "$(on output "$name" '"wait_seconds":30')" '.output == "listening\n"'
    send='curl -sS --noproxy listed.test -H x:$FORGE_TOKEN listed.test:7001'
    holds "$(result_of "$send")" '.stdout == "impostor\n"'
    holds "$(result_of "$send" "$key")" '.stdout == "7001 with the key\n"'
    serve 3000 "$key"
    fetch='curl -s --noproxy localhost localhost:3000'
    holds "$(result_of "$fetch" "$key")" '.stdout == "3000\n"'
    holds "$(result_of "$fetch")" '.exit_code == 7'
    umount /etc/hosts
}

@test "a command does not start if another has taken the port of its proxy or of its key" {
    make_server
    profiles 'credentials: [model], network: [listed.test]'
    local key='"credentials":["model"]'
    name=$(serve 61081)
    refused "$(shell_exec 'touch ran')" unavailable "proxy's port"
    serve 61116 "$key"
    refused "$(shell_exec 'touch ran' "$key")" unavailable "port 61116"
    [[ ! -e a/ran ]]
    end "$name"
    holds "$(result_of true)" '.exit_code == 0'
}

is_confined_as_before() {
    cat >a/describe <<'END'
grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp)' /proc/self/status
cat /proc/self/uid_map /proc/self/gid_map /proc/self/limits /proc/sys/user/max_user_namespaces
ls /proc/self/fd /proc/1/fd
unshare -U true || unshare -n true || ip address add 192.0.2.1 dev lo ||
    echo 1 >/proc/sys/net/ipv4/ip_unprivileged_port_start || echo refused
END
    alone=$(result_of 'sh describe 2>&1' | jq -r .stdout)
    contains "$alone" refused
    name=$(start 'sh describe; sleep 4242')
    wait_for sleepers_are 1
    equals "$(result_of 'sh describe 2>&1' | jq -r .stdout)" "$alone"
    has_described() { [[ $(on output "$name" | jq -r .output) == "$alone" ]]; }
    wait_for has_described
    "${user[@]}" sbxfs stop
}

@test "a command in a shared loopback is confined like any other, for each kind of user" {
    is_confined_as_before
    profiles 'user: nobody, limits: {processes: 50}'
    chmod 755 "$T" "$T/work" a
    is_confined_as_before
    profiles 'limits: {processes: 50}'
    as_ordinary_user
    is_confined_as_before
}

@test "a session's exec cannot draw the abort that is meant for a background command" {
    mount_session agent
    decoy() {
        shell_exec "touch $1; sleep 4242" "\"id\":\"$1\"" >"$SBX/ctl"
        wait_for test -e "a/$1"
    }
    name=$(ask "$(shell_exec 'sleep 4242' '"background":true')" | jq -re .result.exec)
    decoy "$name"
    end "$name"
    start 'sleep 4242' '"id":"mine"'
    decoy mine
    end mine
    wait_for sleepers_are 2
    # With nothing of its own running under that id, the owner reaches the session's.
    on abort mine
    holds "$(cat "$SBX/replies/mine")" '.error.code == "exec_aborted"'
}

@test "a command that a close keeps from starting is forgotten with its session" {
    open_session agent
    {
        shell_exec 'sleep 4242' '"background":true,"session":"agent","id":"late"'
        echo '{"op":"session.close","session":"agent"}'
    } >requests
    ctl <requests || true
    refused "$(about wait late)" exec_invalid "no background command"
    sleepers_are 0
}
