# Questions about hosts, and lists that change. Every address here belongs to this file's own
# network namespace.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup_file() {
    export REQUESTS=$BATS_FILE_TMPDIR/requests LOOKUPS=$BATS_FILE_TMPDIR/lookups
    cd "$BATS_FILE_TMPDIR" || return
    for address in 203.0.113.7 10.7.7.7; do ip address add $address dev lo; done
    printf '%s\n' '127.0.0.1 localhost loopback.test' '10.7.7.7 private.test' \
        '203.0.113.7 one.test two.test telemetry.test' >hosts
    echo 'nameserver 127.0.0.1' >resolv.conf
    mount --bind hosts /etc/hosts
    mount --bind resolv.conf /etc/resolv.conf
    python3 "$BATS_TEST_DIRNAME/sandbox/asked_servers.py" 10.7.7.7 >>requests 2>>lookups 3>&- &
    export SERVERS=$!
    wait_for grep -q ready requests
}

teardown_file() { kill "$SERVERS"; }

setup() {
    sandbox_setup
    : >"$REQUESTS"
    : >"$LOOKUPS"
}

teardown() { sandbox_teardown; }

questions() { sbxfs pending --json "${@:2}" | jq -r "[.items[] | $1] | join(\" \")"; }
has_questions() { [[ $(questions .path) == "$1" ]]; }
get() { sbxfs run "${@:1:$#-1}" curl -sS --fail-with-body "http://${*: -1}/"; }

# Starts a sandbox that runs each line given to `tell`, which prints the output.
start_shell() {
    mkfifo "$T/in" "$T/out"
    sbxfs run -q "$@" sh -c 'while read -r line; do echo $(eval "$line" 2>&1); done' \
        <"$T/in" >"$T/out" 3>&- &
    started+=($!)
    exec 7>"$T/in" 8<"$T/out"
    tell true
}
tell() {
    echo "$1" >&7
    read -r -t 30 -u 8
    echo "$REPLY"
}

@test "an unlisted host is a question, and its approval holds at once, later and after a restart" {
    start_shell --ask-net
    contains "$(tell 'curl -s http://one.test/')" 'run `sbxfs request --net one.test:80`'
    wait_for has_questions one.test:80
    equals "$(questions '.action, .host, .port, .scope, .state')" "connect one.test 80  pending"
    equals "$(cat "$REQUESTS")" ""
    equals "$(sbxfs approve 1)" "session default may now connect to one.test:80"
    equals "$(tell 'curl -s http://one.test/')" hello
    contains "$(tell 'curl -s http://one.test:81/')" "without approval"
    run -22 get -s other --ask-net one.test
    run -6 get one.test
    sbxfs stop
    equals "$(get --ask-net one.test)" hello
    equals "$(get --net two.test one.test)" hello
    equals "$(sbxfs reject 1)" "session default may not connect to one.test:80"
    run -22 get --ask-net one.test
    contains "$output" "the owner has rejected this host"
    equals "$(questions .path -s default)" one.test:81
}

@test "request --net waits for the answer, and watch shows the question" {
    sbxfs watch >"$T/watched" 3>&- &
    started+=($!)
    start_inside --ask-net 'sbxfs request --net ONE.test.:80; curl -s http://one.test/ >got'
    wait_for grep -q "question 1: may session default connect to one.test:80?" "$T/watched"
    sbxfs approve 1
    ends_with 0 "$job"
    equals "$(cat got)" hello
    start_inside --ask-net 'sbxfs request --net two.test'
    wait_for has_questions two.test
    sbxfs reject 2
    ends_with 1 "$job"
    run -1 inside --ask-net 'sbxfs request --net two.test:443'
    contains "$output" "the owner rejected"
    run -1 inside --net one.test 'sbxfs request --net three.test'
    contains "$output" "only a sandbox with --ask-net"
    run -1 inside --ask-net 'sbxfs request --net "*.test"'
    contains "$output" "ask for one host"
    run -2 inside --ask-net "sbxfs request --net 'a.test at 127.0.0.1'"
    has_questions ""
}

@test "a refusal is a question even if the sandbox is gone before it is recorded" {
    start_inside --ask-net 'touch began; until test -e go; do sleep 0.02; done; curl -s one.test'
    wait_for test -e began
    kill -STOP "$job"
    touch go
    wait_for has_temporary_dirs 0
    kill -CONT "$job"
    ends_with 0 "$job"
    has_questions one.test:80
}

@test "a name that is only looked up is a question about every port" {
    run -6 get --ask-net --env no_proxy='*' one.test
    contains "$output" 'run `sbxfs request --net one.test`'
    run -22 get --ask-net one.test
    contains "$(sbxfs pending)" "one.test on any port"
    sbxfs approve 1
    has_questions ""
    equals "$(get --ask-net --env no_proxy='*' one.test)" hello
}

@test "no name is looked up before it is approved, and a private address is a second question" {
    run -22 get --ask-net secret.dns.test
    run -6 get --ask-net --env no_proxy='*' other.dns.test
    equals "$(questions '.path, .scope')" "secret.dns.test:80  other.dns.test "
    sbxfs reject 2
    equals "$(cat "$LOOKUPS")" ""
    sbxfs approve 1
    run -22 get --ask-net secret.dns.test
    contains "$output" 'that is a private address; run `sbxfs request --net 10.7.7.7:80`'
    equals "$(sort -u "$LOOKUPS")" secret.dns.test
    equals "$(cat "$REQUESTS")" ""
    start_inside --ask-net 'sbxfs request --net 10.7.7.7:80'
    equals "$(sbxfs approve 3)" \
        "session default may now connect to secret.dns.test:80, at the private address 10.7.7.7"
    ends_with 0 "$job"
    equals "$(get --ask-net secret.dns.test)" hello
    run -22 get --ask-net 10.7.7.7
    sbxfs reject 1
    run -22 get --ask-net secret.dns.test
}

@test "a question says when its address is private or loopback" {
    inside --ask-net 'for host in private.test loopback.test localhost 10.7.7.7 "[::1]" 203.0.113.7
        do curl -s --noproxy "" "http://$host/"; done' >/dev/null 2>&1
    equals "$(questions '.scope // "public"')" "private loopback loopback private loopback public"
    contains "$(sbxfs pending)" "loopback.test:80, at the loopback address 127.0.0.1"
    contains "$(sbxfs pending)" "10.7.7.7:80, a private address"
    equals "$(cat "$REQUESTS" "$LOOKUPS")" ""
    sbxfs approve 2
    equals "$(get --ask-net loopback.test)" hello
    run -22 sbxfs run --ask-net curl -sf --noproxy '' http://127.0.0.1/
    start_inside --ask-net 'sbxfs request --net localhost:80; curl -s http://localhost/ >got'
    sbxfs approve 3
    ends_with 0 "$job"
    equals "$(cat got)" hello
}

@test "questions about hosts are bounded, and only a valid name becomes one" {
    cat >flood.py <<'END'
import socket
for name in [b"a\x1b[2Jb.test", b"$(id).test", b"a at 127.0.0.1"] + [b"h%d.test" % i for i in range(60)]:
    with socket.create_connection(("127.0.0.1", 61080)) as proxy:
        proxy.sendall(b"CONNECT " + name + b":443 HTTP/1.1\r\n\r\n")
        proxy.recv(1)
    query = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.sendto(b"id\1\0\0\1" + bytes(6) + query + b"\0\0\1\0\1", ("127.0.0.1", 53))
        resolver.recv(512)
END
    sbxfs run -q --ask-net python3 flood.py
    equals "$(questions .host | wc -w)" 50
    equals "$(questions '.host | select(test("^h[0-9]+[.]test$") | not)')" ""
    start_inside --ask-net 'sbxfs request --net wanted.test:443'
    wait_for sh -c 'sbxfs pending | grep -q wanted.test'
}

@test "a quiet host is refused and logged, without a question or a line after the run" {
    mkdir -p ~/.config/sbxfs/presets
    echo 'quiet-hosts: ["*.tracker.test:443"]' >~/.config/sbxfs/presets/calm.yaml
    printf 'ask-net: true\nquiet-hosts: [telemetry.test]\n' >~/.config/sbxfs/config.yaml
    run -6 inside --with calm 'curl -s -o /dev/null http://telemetry.test/
        curl -s https://a.tracker.test/ || curl -sS --noproxy "*" https://b.tracker.test/'
    equals "$output" "curl: (6) Could not resolve host: b.tracker.test"
    has_questions ""
    equals "$(cat "$REQUESTS")" ""
    contains "$(sbxfs log --denied)" a.tracker.test:443
    echo 'with: [calm]' >>~/.config/sbxfs/config.yaml
    equals "$(sbxfs check --effective | grep -c 'quiet-host\|^network')" 2
    equals "$(get --net telemetry.test telemetry.test)" hello
    run -22 get one.test
    has_questions one.test:80
}

@test "a policy file decides whether to ask, and approvals hold for exec and mcp" {
    policy_with_profile 'exec: true'
    run -2 sbxfs run --ask-net true
    contains "$output" "cannot widen a policy file"
    policy_with_profile 'ask-net: true, network: host'
    run ! sbxfs check
    contains "$output" "ask-net needs a list"
    policy_with_profile 'exec: true, ask-net: true'
    request='{"op": "exec", "argv": ["curl", "-s", "http://one.test/"]}'
    contains "$(sbxfs ctl "$request" | jq -r '.result.denials[].reason')" "without approval"
    sbxfs approve 1
    equals "$(sbxfs ctl "$request" | jq -j .result.stdout)" hello
    run -22 get two.test
    policy_with_profile 'network: [other.test]'
    run -22 get one.test
    has_questions ""

    unset SBXFS_POLICY
    sbxfs run -q -s saved --ask-net --save true
    jq -nc '{jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "run", arguments:
        {command: "sbxfs request --net one.test:80 && curl -s http://one.test/"}}}' >"$T/call"
    mkfifo "$T/in"
    sbxfs mcp -s saved <"$T/in" >"$T/reply" 3>&- &
    started+=($!)
    exec 7>"$T/in"
    cat "$T/call" >&7
    wait_for has_questions one.test:80
    sbxfs approve 1
    wait_for grep -q hello "$T/reply"
}

@test "a reload changes a running list, and resets the connections to a host that has lost its place" {
    policy_with_profile 'network: [one.test, private.test, 10.7.7.7]'
    start_shell
    tell 'for host in one private; do (curl -sN http://$host.test/endless >$host; echo $? >$host.end) >/dev/null 2>&1 & done'
    wait_for test -s a/one -a -s a/private
    contains "$(tell 'curl -s http://two.test/')" "not allowed"
    policy_with_profile 'network: [two.test, private.test, 10.7.7.7]'
    sbxfs reload
    equals "$(tell 'curl -s http://two.test/')" hello
    contains "$(tell 'curl -s http://one.test/')" "not allowed"
    wait_for test -s a/one.end
    equals "$(cat a/one.end)" 56
    test ! -e a/private.end
    policy_with_profile 'network: [two.test, private.test]'
    sbxfs reload
    wait_for test -s a/private.end
    wait_for sh -c 'sbxfs log --denied | grep -q "private.test:80.*the connection was cut"'
    policy_with_profile 'network: none'
    sbxfs reload
    contains "$(tell 'curl -s http://two.test/')" "no network"
}

@test "for an ordinary user, the config and answers reach a running sandbox across a sidecar's death" {
    mkdir -p ~/.config/sbxfs
    echo 'network: [one.test]' >~/.config/sbxfs/config.yaml
    give_to_user
    sbxfs() { as_user sbxfs "$@"; }
    start_shell --ask-net --net 203.0.113.7
    echo 'network: [two.test]' >~/.config/sbxfs/config.yaml
    sbxfs reload
    equals "$(tell 'curl -s http://two.test/ http://203.0.113.7/')" hellohello
    contains "$(tell 'curl -s http://one.test/')" "without approval"
    wait_for has_questions one.test:80
    kill -9 "$(sbxfs status --json | jq .sidecar.pid)"
    wait_for sbxfs approve 1
    equals "$(tell 'curl -s http://one.test/')" hello
    sbxfs reject 1
    contains "$(tell 'curl -s http://one.test/')" "rejected"
    exec 7>&-
}
