# Network lists. Every address here belongs to this file's own network namespace.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup_file() {
    export SITE=$BATS_FILE_TMPDIR/site REQUESTS=$BATS_FILE_TMPDIR/requests
    cd "$BATS_FILE_TMPDIR" || return
    for address in 203.0.113.7 10.7.7.7 169.254.7.7; do ip address add $address dev lo; done
    printf '%s\n' '127.0.0.1 localhost loopback.test' '10.7.7.7 private.test' \
        '169.254.7.7 link-local.test' '203.0.113.7 registry.test api.registry.test other.test' >hosts
    mount --bind hosts /etc/hosts
    mkdir site
    echo hello >site/hello
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=DNS:registry.test,DNS:unresolved.test -keyout key -out site/ca 2>/dev/null
    python3 "$BATS_TEST_DIRNAME/sandbox/servers.py" site site/ca key >>requests 2>errors 3>&- &
    export SERVERS=$!
    wait_for grep -q ready requests
}

teardown_file() { kill "$SERVERS"; }

setup() {
    sandbox_setup
    cp "$SITE/ca" .
    : >"$REQUESTS"
}

teardown() { sandbox_teardown; }

# usage: get LIST URL   Prints the body, or fails.
get() {
    local entry flags=()
    for entry in $1; do flags+=(--net "$entry"); done
    sbxfs run "${flags[@]}" curl -sS --fail-with-body --cacert ca "${@:2}"
}

@test "without a list a sandbox has only its own loopback, and with host it has the host's network" {
    for url in http://127.0.0.1/hello http://203.0.113.7/hello; do
        run -7 get '' $url
        equals "$(get host $url)" hello
    done
    equals "$(get host http://registry.test/hello)" hello
}

@test "curl reaches a listed host by HTTP and HTTPS, with the proxy and without" {
    for bypass in '' '*'; do
        equals "$(get registry.test --noproxy "$bypass" http{,s}://registry.test/hello | xargs)" \
            "hello hello"
    done
}

@test "a host or port that is not listed is refused, recorded and explained" {
    run -22 --separate-stderr get registry.test http://other.test/hello
    contains "$output" "sbxfs: other.test:80: not allowed"
    contains "$stderr" "sbxfs: connect other.test:80: not allowed: the network list does not have"
    run -56 get registry.test:80 https://registry.test/hello
    contains "$output" "sbxfs: connect registry.test:443: not allowed"
    run -22 get '*.registry.test' http://registry.test/hello
    run -22 get registry.test http://203.0.113.7/hello
    equals "$(cat "$REQUESTS")" ""
    equals "$(get '*.registry.test:80' http://API.registry.test./hello)" hello
    contains "$(sbxfs log --denied)" other.test:80
    contains "$(sbxfs run cat /.sbx/denials)" other.test:80
}

@test "each hint about the network works when pasted" {
    hinted() { sed -n "s/^sbxfs: hint: .*add \\(.*\\)$1.*/\\1/p" <<<"$output"; }
    run -6 sh -c 'sbxfs run curl -sS http://unresolved.test/hello 2>log'
    output=$(<log)
    contains "$output" "connect outside the sandbox: not allowed: the session has no network"
    contains "$output" "hint: add --net HOST"
    run -1 sh -c 'sbxfs run --net host sh -c "echo Could not resolve host; false" >log 2>&1'
    lacks "$(<log)" sbxfs:
    run -7 get registry.test --noproxy '*' http://203.0.113.7/hello
    contains "$output" "hint: use the host's name, or add --net ADDRESS:PORT"
    pasted='--net registry.test'
    for _ in name address; do
        run -22 eval "sbxfs run $pasted curl -sf http://private.test/hello"
        pasted+=" $(hinted ', or list')"
    done
    equals "$(cat "$REQUESTS")" ""
    equals "$(eval "sbxfs run $pasted curl -sf http://private.test/hello")" hello

    policy_with_profile 'network: [registry.test]'
    run -22 sbxfs run curl -sf http://other.test/hello
    policy_with_profile "network: [registry.test, $(hinted ' to `network`')]"
    equals "$(sbxfs run curl -sf http://other.test/hello)" hello
    run -7 sbxfs run --net none curl -sf http://203.0.113.7/hello
    contains "$output" "hint: leave out --net none"
}

@test "a profile's list holds for run and exec" {
    policy_with_profile 'network: [registry.test], exec: true'
    script='curl -s http://registry.test/hello; curl -s -o /dev/null http://other.test/hello'
    equals "$(inside -q "$script")" hello
    equals "$(sbxfs ctl "$(jq -nc --arg s "$script" '{op: "exec", argv: ["sh", "-c", $s]}')" |
        jq -j '.result | .stdout, .denials[].path')" $'hello\nother.test:80'
}

@test "a name for a loopback, private or link-local address is refused unless that is listed" {
    for pair in loopback.test=127.0.0.1 private.test=10.7.7.7 link-local.test=169.254.7.7; do
        : >"$REQUESTS"
        run -22 get "${pair%=*}" "http://${pair%=*}/hello"
        contains "$output" "${pair%=*} is at ${pair#*=}, a loopback, private or link-local address"
        equals "$(cat "$REQUESTS")" ""
        equals "$(get "${pair/=/ }" "http://${pair%=*}/hello")" hello
    done
}

@test "loopback is the sandbox's own, unless the list names the host's" {
    run -7 get registry.test http://127.0.0.1/hello
    equals "$(get 127.0.0.1:80 http://127.0.0.1/hello)" hello
    equals "$(get 127.0.0.1 http://127.0.0.1:8080/hello)" hello
}

@test "a listed loopback port is the host's for every client, and the others stay the job's own" {
    echo own >hello
    give_to_user
    # The listed port is the host's own, which an upstream proxy does not have.
    run -0 as_user env http_proxy=127.0.0.1:3128 https_proxy=127.0.0.1:3128 \
        sbxfs run --net localhost:8080 bash -ec "$OWN_SERVER"'
        serve 9000
        curl -sS http://{localhost,127.0.0.1,[::1]}:8080/hello http://localhost:9000/hello
        curl -sS --noproxy "" http://127.0.0.1:8080/hello
        curl -s http://localhost:7000/ || echo $?'
    equals "$(xargs <<<"$output")" "hello hello hello own hello 7"
}

@test "a reload opens and closes the ports of a running sandbox" {
    policy_with_profile 'network: ["localhost:8080"]'
    start_inside -q 'try() { curl -s --noproxy "*" "http://$1/hello" || echo $?; }
        try localhost:8080 >before; try localhost >>before; touch ready
        until [ -e changed ]; do sleep .05; done
        for host in localhost:8080 localhost 10.7.7.7:8080 registry.test; do try $host; done >after'
    wait_for test -e a/ready
    policy_with_profile 'network: ["localhost:80", "10.7.7.7:8080", registry.test]'
    sbxfs reload
    touch a/changed
    wait "$job"
    equals "$(cat a/before a/after | xargs)" "hello 7 7 hello hello hello"
}

@test "without the proxy a client reaches listed names, wildcards and addresses, as any user" {
    give_to_user
    cat >clients <<'END'
curl -sS --noproxy '*' --cacert ca https://registry.test/hello http://API.registry.test.:8080/hello \
    http://203.0.113.7:8080/hello http://10.7.7.7/hello
curl -sS --noproxy '' "http://$(getent hosts registry.test | cut -d ' ' -f 1)/hello"
grep -c '^Cap.*0000000000000000$' /proc/self/status
END
    hosts=(--net={registry.test,'*.registry.test:8080',203.0.113.7:8080,10.7.7.7})
    equals "$(as_user sbxfs run "${hosts[@]}" bash clients | xargs)" "hello hello hello hello hello 5"
    as_user sbxfs stop
    chown -hR root: "$T"
    equals "$(sbxfs run "${hosts[@]}" bash clients | xargs)" "hello hello hello hello hello 5"
}

@test "a listed IPv6 address is reached without the proxy" {
    ip address add 2001:db8::7 dev lo nodad
    echo six >hello
    python3 -m http.server -b 2001:db8::7 9006 >/dev/null 2>&1 3>&- &
    started+=($!)
    wait_for curl -sf 'http://[2001:db8::7]:9006/hello'
    equals "$(get '[2001:db8::7]:9006' --noproxy '*' 'http://[2001:db8::7]:9006/hello')" six
    run -7 get '[2001:db8::8]:9006' --noproxy '*' 'http://[2001:db8::7]:9006/hello'
}

@test "without the proxy each refusal is recorded and explained, though the command succeeds" {
    run -0 inside --net registry.test:8080 --net private.test --net 10.7.7.7:81 '
        for url in other.test registry.test registry.test:7000 private.test 10.7.7.7:8080 \
            10.7.7.7:81; do ! curl -s --noproxy "*" http://$url/hello || exit; done'
    contains "$output" $'connect other.test: not allowed: the network list does not have this host\n'
    contains "$output" "hint: add --net other.test,"
    for entry in registry.test:80 registry.test:7000 10.7.7.7:8080; do
        contains "$output" "connect $entry: not allowed"
        contains "$output" "hint: add --net $entry,"
    done
    contains "$output" "private.test is at 10.7.7.7"
    contains "$output" "connect 10.7.7.7:81: cannot connect: Connection refused"
    equals "$(cat "$REQUESTS")" ""
    contains "$(sbxfs log --denied)" registry.test:7000
}

@test "root without CAP_NET_RAW has the same network, and a closed port goes unexplained" {
    run -7 setpriv --bounding-set -net_raw sbxfs run --net registry.test:80 \
        curl -s --noproxy '*' http://registry.test{,:443,:7000}/hello
    equals "${lines[0]}" hello
    contains "$output" registry.test:443
    lacks "$output" registry.test:7000
}

@test "an entry without a port opens an unusual one after the first attempt, and says so" {
    run -0 inside --net registry.test 'curl -s --noproxy "*" --retry 20 --retry-connrefused \
        --retry-delay 1 http://registry.test:8080/hello'
    equals "${lines[0]}" hello
    contains "$output" "to open it from the start, add --net registry.test:8080"
}

@test "no name lookup leaves the sandbox" {
    echo 'nameserver 203.0.113.7' >"$T/resolv.conf"
    cat >lookups.js <<'END'
const dns = require("dns").promises, outside = new dns.Resolver({timeout: 200, tries: 1})
outside.setServers(["203.0.113.7"])
const show = lookup => lookup.then(found => `${found.address ?? found}`.slice(0, 4), e => e.code)
Promise.all([dns.lookup("a.registry.test"), dns.resolve4("b.registry.test"), dns.lookup("c.test"),
    dns.resolve4("d.test"), dns.resolveTxt("e.registry.test"), dns.resolveTxt("f.test"),
    outside.resolve4("g.test").catch(() => "none")].map(show)).then(all => console.log(...all))
END
    run -0 --separate-stderr unshare -m sh -ec 'mount --bind "$0" /etc/resolv.conf
        sbxfs run --net "*.registry.test" --net 203.0.113.7 node lookups.js
        RES_OPTIONS="timeout:1 attempts:1" getent hosts from-host.test || sbxfs stop >&2' "$T/resolv.conf"
    equals "$output" "127. 127. ENOTFOUND ENOTFOUND ENODATA ENOTFOUND none"
    for name in c d f; do contains "$stderr" "connect $name.test: not allowed"; done
    contains "$(cat "$REQUESTS")" from-host
    equals "$(grep -vc from-host "$REQUESTS")" 0
}

@test "more names than the resolver remembers leave the newest reachable, and lead to no other" {
    run -0 --separate-stderr sbxfs run --net '*.registry.test' bash -ec '
        first=$(getent hosts first.registry.test | cut -d " " -f 1)
        getent hosts n{1..520}.registry.test | cut -d " " -f 1 | sort -u | grep -cvxF "$first"
        curl -s --noproxy "*" "http://$first/hello" || echo $?
        curl -s --noproxy "*" http://api.registry.test/hello'
    equals "$(xargs <<<"$output")" "520 7 hello"
}

@test "a job's own server can have a listed port, and a clash is explained" {
    echo own >hello
    run -0 --separate-stderr sbxfs run --net registry.test:8080 --net other.test:9000 bash -ec \
        "$OWN_SERVER"'
        serve 8080
        curl -sS http://{localhost,registry.test}:8080/hello
        curl -s --noproxy "*" http://registry.test:8080/hello || echo $?
        getent hosts other.test >/dev/null
        serve 9000 127.0.0.1
        curl -sS http://localhost:9000/hello'
    equals "$(xargs <<<"$output")" "own hello 6 own"
    contains "$stderr" "registry.test:8080: cannot open this host's port in the sandbox: Address already"
    contains "$stderr" "hint: give the sandbox's own server another port"
}

@test "exec and mcp reach listed hosts without the proxy, and get the denials" {
    script='curl -s --noproxy "*" http://registry.test/hello http://other.test/hello'
    run -0 mcp_run "$script" --net registry.test
    contains "$output" hello
    contains "$output" "add --net other.test"
    policy_with_profile 'network: [registry.test], exec: true, user: nobody'
    equals "$(sbxfs ctl "$(jq -nc --arg s "$script" '{op: "exec", argv: ["sh", "-c", $s]}')" |
        jq -j '.result | .stdout, .denials[].path')" $'hello\nother.test'
}

@test "a download that is cut off fails, after the data that came before" {
    for way in --noproxy=registry.test --proxytunnel --no-proxytunnel; do
        # shellcheck disable=SC2086 # a flag, and perhaps its value
        run -56 --separate-stderr get registry.test:7000 ${way/=/ } http://registry.test:7000/cut
        equals "$output" half
    done
}

@test "a host gets all that a command sent before it exited, and a reset as a reset" {
    sbxfs run --net registry.test:7000 bash -c 'head -c 3000000 /dev/zero >/dev/tcp/registry.test/7000'
    wait_for grep -qx '7000 3000000 bytes, end' "$REQUESTS"
    sbxfs run --net registry.test:7000 python3 -Sc 'import socket, struct
client = socket.create_connection(("registry.test", 7000))
client.sendall(b"half")
client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))'
    wait_for grep -qx '7000 4 bytes, reset' "$REQUESTS"
}

@test "the headers that Connection names do not reach the host" {
    get registry.test -H 'Connection: X-Hop, content-length' -H 'x-hop: 1' -H 'X-Kept: 1' -d body \
        http://registry.test/echo | grep -qx body
    contains "$(cat "$REQUESTS")" X-Kept
    equals "$(grep -ci x-hop "$REQUESTS")" 0
}

@test "Node's fetch reaches a listed host and no other" {
    run -0 sbxfs run --net registry.test --env NODE_USE_ENV_PROXY=0 --env NODE_EXTRA_CA_CERTS=ca node -e '
        const get = url => fetch(url).then(reply => reply.text(), error => error.cause.code)
        Promise.all([get("https://registry.test/hello"), get("http://other.test/hello")])
            .then(all => console.log(all.join("")))'
    equals "${lines[*]:0:2}" "hello ENOTFOUND"
    contains "$output" "connect other.test: not allowed"
    equals "$(wc -l <"$REQUESTS")" 1
}

@test "git clones over ssh from a listed host and no other" {
    mkdir -m 700 "$T/account" "$T/account/.ssh" "$T/origin"
    (cd "$T/origin" && make_repository)
    ssh-keygen -q -t ed25519 -N '' -f identity
    cp identity.pub "$T/account/.ssh/authorized_keys"
    echo "root:x:0:0::$T/account:/bin/sh" >"$T/passwd"
    dropbearkey -t ed25519 -f "$T/host-key" >/dev/null 2>&1
    unshare -m sh -c 'mount --bind "$0/passwd" /etc/passwd &&
        exec dropbear -FEs -p 203.0.113.7:22 -r "$0/host-key" -P "$0/pid"' "$T" 2>"$T/log" 3>&- &
    started+=($!)
    wait_for grep -q 'Not backgrounding' "$T/log"
    clone() {
        sbxfs run --net "$1" git clone -q "root@$2:$T/origin" repo \
            -c core.sshCommand='ssh -i identity -o StrictHostKeyChecking=accept-new'
    }
    run -128 clone registry.test other.test
    contains "$output" "connect other.test: not allowed"
    lacks "$output" "an unlisted address"
    run -128 clone registry.test:443 registry.test
    contains "$output" "connect registry.test:22: not allowed"
    lacks "$(cat "$T/log")" "Child connection"
    clone registry.test registry.test
    equals "$(cat repo/file)" one
}

@test "neither a Host header nor a second request on a connection leads to another host" {
    get registry.test -H 'Host: other.test' -U user:password http://registry.test/hello
    equals "$(grep -ci 'other.test\|proxy-' "$REQUESTS")" 0
    contains "$(cat "$REQUESTS")" "Host: registry.test|"
    run -22 get registry.test http://registry.test/hello http://other.test/hello
    equals "$(wc -l <"$REQUESTS")" 2
}

@test "large bodies pass both ways, and many clients at once" {
    head -c 5M /dev/urandom >body
    for scheme in http https; do
        get registry.test --data-binary @body $scheme://registry.test/echo | cmp - body
    done
    equals "$(get registry.test -Z --parallel-immediate --parallel-max 100 --no-progress-meter \
        'http://registry.test/hello?[1-300]' | grep -c hello)" 300
}

@test "a malformed or oversized request, or an unreachable host, gets an answer with the cause" {
    cat >ask <<'END'
ask() { exec 5<>"/dev/tcp/127.0.0.1/${http_proxy##*:}"; printf "$@" >&5; tail -n 1 <&5; }
ask 'nonsense\r\n\r\n'
ask 'GET /hello HTTP/1.1\r\nHost: registry.test\r\n\r\n'
ask 'GET http://registry.test@other.test/ HTTP/1.1\r\n\r\n'
ask 'GET http://registry.test/ HTTP/1.1\r\nX: %070000d\r\n\r\n' 0
ask 'CONNECT registry.test:81 HTTP/1.1\r\n\r\n'
ask 'GET http://registry.test/hello HTTP/1.0\n\n'
END
    run -0 sbxfs run --net registry.test bash ask
    contains "${lines[0]}" "no HTTP/1 request"
    contains "${lines[1]}" "needs a whole http:// URL"
    contains "${lines[2]}" "is not a host and a port"
    contains "${lines[3]}" "limited to 64 KiB"
    contains "${lines[4]}" "registry.test:81: cannot connect: Connection refused"
    equals "${lines[5]}" hello
}

@test "the host's own proxy is used, after the list, and its password stays outside" {
    export http_proxy=http://me:p%40ss@127.0.0.1:3128 HTTPS_PROXY=http://me:p%40ss@localhost:3128/
    equals "$(get registry.test http://registry.test/hello)" "from upstream"
    equals "$(get unresolved.test https://unresolved.test/hello)" hello
    equals "$(grep -c "^3128 .*Basic $(printf me:p@ss | base64)" "$REQUESTS")" 2
    run -22 get registry.test http://other.test/hello
    run -22 get private.test http://private.test/hello
    contains "$(sbxfs run --net registry.test curl -s -X TRACE http://registry.test/)" "TRACE is not"
    equals "$(no_proxy=example.org,.test get registry.test http://registry.test/hello)" hello
    equals "$(grep -c ^3128 "$REQUESTS")" 2
    equals "$(get registry.test --noproxy '*' -H 'Host: other.test' http://registry.test/a)" "from upstream"
    contains "$(cat "$REQUESTS")" "3128 GET http://registry.test:80/a HTTP/1.1|Host: registry.test|"
    equals "$(get unresolved.test --noproxy '*' https://unresolved.test/hello)" hello
    lacks "$(sbxfs run --net registry.test env)" p%40ss
    HTTPS_PROXY=127.0.0.1:3128 run -56 get registry.test https://registry.test/hello
    http_proxy=socks5://me:secret@127.0.0.1:3128 run -22 get registry.test http://registry.test/hello
    contains "$output" "must name an http:// proxy"
    lacks "$output" secret
}

@test "a request that waits on an open connection is checked again before the host's proxy gets it" {
    export http_proxy=http://127.0.0.1:3128
    policy_with_profile 'network: [registry.test]'
    sbxfs run -q bash -c 'exec 4<>/dev/tcp/registry.test/80
        curl -s --noproxy "*" http://registry.test/early >early
        until [ -e changed ]; do sleep .05; done
        printf "GET /late HTTP/1.0\r\n\r\n" >&4; cat <&4 >late; touch ended' 3>&- &
    started+=($!)
    wait_for test -s a/early
    policy_with_profile 'network: [other.test]'
    sbxfs reload
    touch a/changed
    wait_for test -e a/ended
    equals "$(cat a/early a/late)" "from upstream"
    lacks "$(cat "$REQUESTS")" /late
}

@test "git clones through the proxy, for an ordinary user too" {
    mkdir origin
    (cd origin && make_repository && git clone -q --bare . "$SITE/repo.git")
    git -C "$SITE/repo.git" update-server-info
    give_to_user
    as_user sbxfs run --net registry.test git -c http.sslCAInfo="$PWD/ca" clone -q \
        https://registry.test/repo.git
    equals "$(cat repo/file)" one
}

@test "pip installs through the proxy" {
    mkdir -p wheel/tiny-1.dist-info "$SITE/simple/tiny"
    echo 'print("tiny works")' >wheel/tiny.py
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >wheel/tiny-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >wheel/tiny-1.dist-info/WHEEL
    touch wheel/tiny-1.dist-info/RECORD
    (cd wheel && python3 -m zipfile -c "$SITE/simple/tiny/tiny-1-py3-none-any.whl" ./*)
    equals "$(inside --net registry.test:443 'python3 -m pip install -q --disable-pip-version-check \
        --root-user-action ignore --cert ca --index-url https://registry.test/simple --target lib tiny
        python3 lib/tiny.py')" "tiny works"
}

@test "npm installs through the proxy" {
    mkdir package
    echo '{"name": "tiny", "version": "1.0.0"}' >package/package.json
    echo 'console.log("tiny works")' >package/index.js
    tar czf "$SITE/tiny.tgz" package
    jq '{name, "dist-tags": {latest: .version},
        versions: {"1.0.0": (. + {dist: {tarball: "https://registry.test/tiny.tgz"}})}}' \
        package/package.json >"$SITE/tiny"
    equals "$(inside --net registry.test:443 'npm install --silent --no-audit --no-update-notifier \
        --cafile ca --registry https://registry.test/ tiny
        node node_modules/tiny')" "tiny works"
}
