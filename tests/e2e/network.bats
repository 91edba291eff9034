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

@test "curl reaches a listed host by HTTP and HTTPS, and only through the proxy" {
    equals "$(get registry.test http://registry.test/hello https://registry.test/hello | xargs)" \
        "hello hello"
    run -7 get 203.0.113.7 --noproxy '*' http://203.0.113.7/hello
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
    run -7 get 203.0.113.7 --noproxy '*' http://203.0.113.7/hello
    contains "$output" 'hint: make the program use $https_proxy'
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
    lacks "$(sbxfs run --net registry.test env)" p%40ss
    HTTPS_PROXY=127.0.0.1:3128 run -56 get registry.test https://registry.test/hello
    http_proxy=socks5://me:secret@127.0.0.1:3128 run -22 get registry.test http://registry.test/hello
    contains "$output" "must name an http:// proxy"
    lacks "$output" secret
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
