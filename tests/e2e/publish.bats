# Published ports. Every address here belongs to this file's own network namespace.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup() {
    sandbox_setup
    echo inside >hello
    echo "$OWN_SERVER"'for each; do serve ${each/@/ }; done
        touch ready; until [[ -e finished ]]; do sleep .05; done' >servers
}

teardown() { sandbox_teardown; }

# usage: start COMMAND...   It is to run ./servers.
start() {
    "$@" 3>&- &
    job=$!
    started+=("$job")
    wait_for test -e ready
}

finish() {
    touch finished
    wait "$job"
    rm ready finished
}

fetch() { curl -sS --max-time 20 "${@/%//hello}" | xargs; }

@test "the host's loopback reaches published ports, wherever the server listens, and no others" {
    ip address add 203.0.113.7 dev lo
    give_to_user
    start as_user sbxfs run --publish={3000,3001,4002:3002,4080:80,3005} \
        bash -e servers 3000 3001@127.0.0.1 3002@::1 3003 80
    equals "$(fetch 127.0.0.1:{3000,3001,4002,4080} '[::1]:3000')" "inside inside inside inside inside"
    for closed in 203.0.113.7:3000 127.0.0.2:3000 localhost:3002 localhost:3003; do
        run -7 curl -s "$closed"
    done
    run ! curl -s localhost:3005
    finish
    run -7 curl -s localhost:3000
}

@test "a published port opens no way out, and works beside a network list" {
    start sbxfs run --publish 3000 --net example.test bash -e servers 3000
    equals "$(fetch localhost:3000)" inside
    run -7 sbxfs run -q --publish 3001 curl -s http://localhost:3000/hello http://localhost:61080/
    finish
}

@test "a reply is whole although the server exits at once" {
    head -c 3M /dev/urandom >body
    start sbxfs run --publish 3000 python3 -Sc 'import socket
server = socket.create_server(("", 3000))
open("ready", "w").close()
server.accept()[0].sendall(open("body", "rb").read())'
    cmp body - </dev/tcp/127.0.0.1/3000
}

@test "a port that is taken or cannot be published is an error before the command starts" {
    start sbxfs run --publish 3000 bash -e servers 3000
    refused() {
        run "-$1" sbxfs run "${@:3}" touch ran
        contains "$output" "$2"
        [[ ! -e ran ]]
    }
    refused 125 "cannot publish port 3000 at the host's port 3000: Address already in use" --publish 3000
    refused 125 "both port 1 and port 2 as 3001" --publish 3001:1 --publish 3001:2
    refused 125 "puts the host's own port 3001 there" --publish 3001 --net localhost:3001
    refused 125 "sbxfs itself listens there" --publish 3001:61080 --net example.test
    refused 125 "a server is at its own port" --publish 3001:3002 --net host
    refused 125 "more than 64 ports" --publish={4000..4064}
    for bad in 0 65536 0.0.0.0:3001:3001 3001: http; do
        refused 2 "expected PORT or HOSTPORT:PORT" --publish $bad
    done
    run -125 sbxfs mcp --publish 3000 </dev/null
    finish
    sbxfs run --publish 3000 --publish 3000:3000 touch ran
}

@test "ports can come from the config, a session or a profile, and a flag cannot widen a policy file" {
    export XDG_CONFIG_HOME=$T/config
    mkdir -p "$XDG_CONFIG_HOME/sbxfs"
    echo 'publish: [3000]' >"$XDG_CONFIG_HOME/sbxfs/config.yaml"
    sbxfs run -s web --publish 4001:3000 --save true
    start sbxfs run -s web bash -e servers 3000
    equals "$(fetch localhost:{3000,4001})" "inside inside"
    finish
    sbxfs check --effective | grep 'publish.*3000.*config.yaml'

    policy_with_profile 'publish: [web]'
    run ! sbxfs check
    contains "$output" 'bad port "web"'
    policy_with_profile 'publish: "4002:3000", exec: true'
    mv hello servers a
    cd a
    run -2 sbxfs run --publish 3000 true
    contains "$output" "cannot widen a policy file"
    start sbxfs ctl '{"op": "exec", "argv": ["bash", "-e", "servers", "3000"]}'
    equals "$(fetch localhost:4002)" inside
    finish
}

@test "under mcp the first command gets the port, and one beside it runs and is told" {
    start mcp_run 'bash -e servers 3000' --publish 3000
    equals "$(fetch localhost:3000)" inside
    finish
    start sbxfs run --publish 3000 bash -ec 'sbxfs ctl "$0" >reply; . servers 3000' \
        '{"op": "exec", "argv": ["echo", "ran"]}'
    equals "$(jq -j '.result | .stdout, .denials[].path' reply)" $'ran\nfrom the host\'s port 3000'
    equals "$(fetch localhost:3000)" inside
    finish
}
