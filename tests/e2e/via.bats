# Credentials with `via`. Every address here belongs to this file's own network namespace.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

KEY=sk-real/key+0123456789

setup_file() {
    export REQUESTS=$BATS_FILE_TMPDIR/requests AUTHORITY=$BATS_FILE_TMPDIR/ca
    cd "$BATS_FILE_TMPDIR" || return
    echo '127.0.0.1 localhost api.test other.test' >hosts
    mount --bind hosts /etc/hosts
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=DNS:api.test,DNS:unresolved.test -keyout key -out ca 2>/dev/null
    python3 "$BATS_TEST_DIRNAME/sandbox/upstream.py" ca key >>requests 2>errors 3>&- &
    export SERVERS=$!
    wait_for grep -q ready requests
}

teardown_file() { kill "$SERVERS"; }

# usage: credential URL [SOURCE]   Prints the credential "model".
credential() {
    echo "{model: {${2:-from-env: REAL_KEY}, env: API_KEY,
        via: {url: '$1', header: 'authorization: Bearer {}', url-env: API}}}"
}
config() { mkdir -p ~/.config/sbxfs && printf '%s\n' "$@" >~/.config/sbxfs/config.yaml; }
use() { config "credentials: $(credential "$@")"; }

setup() {
    sandbox_setup
    cp "$AUTHORITY" "$T/ca"
    unset https_proxy HTTPS_PROXY all_proxy ALL_PROXY no_proxy NO_PROXY SSL_CERT_DIR \
        CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    export REAL_KEY=$KEY SSL_CERT_FILE=$T/ca
    use https://api.test/v1
    : >"$REQUESTS"
    # Sends its input as it is, with CRLF for each line break, and prints the reply.
    cat >raw <<'END'
#!/bin/bash
port=${API##*:}
exec 3<>"/dev/tcp/127.0.0.1/${port%%/*}"
printf '%b' "${1//\\n/\\r\\n}" >&3
cat <&3
END
    chmod +x raw
}

teardown() { sandbox_teardown; }

requests() { jq -r "${1:-.line}" "$REQUESTS"; }
keyed_requests() { grep -cF "\"authorization: Bearer $KEY\"" "$REQUESTS"; }
logged() { sbxfs log --json | jq -r '.. | objects | select(.action == "http") | "\(.path) \(.detail)"'; }

@test "the upstream gets the key and the sandbox a placeholder, with each network and as each user" {
    script='curl -sS -H "Authorization: Bearer $API_KEY" -H "X-Own: kept" "$API/hello?q=1"; echo "$API_KEY"'
    run -0 inside "$script"
    [[ $output == hello$'\n'sbxfs-*-the-key-stays-outside ]]
    equals "$(requests '.line, .headers[]' | grep -v user-agent | sort | paste -sd '|')" \
        "GET /v1/hello?q=1 HTTP/1.1|accept-encoding: identity|accept: */*|authorization: Bearer $KEY|host: api.test|x-own: kept"
    contains "$(inside --net other.test "$script")" hello
    contains "$(inside --net host --env http_proxy=http://127.0.0.1:9 "$script")" hello
    sbxfs stop
    give_to_user
    for network in none other.test host; do
        contains "$(as_user sbxfs run --net $network -- sh -c "$script")" hello
    done
    equals "$(keyed_requests)" 6
}

@test "the key is in no environment, file or log, whichever setting names its variable" {
    config "credentials: $(credential https://api.test/v1)" 'env: {pass: [REAL_KEY, API_KEY, COPY, CI]}'
    API_KEY=$KEY COPY="Bearer $KEY." CI=yes run -0 inside --env REAL_KEY --env API_KEY --env "TYPED=$KEY" '
        curl -sS "$API/quote?secret=1" >/dev/null
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr "\0" "\n"
        find /.sbx /run /tmp ~ -type f -size -64k ! -name ctl ! -path "/.sbx/events*" -exec timeout 5 cat {} + 2>&1 | tr -d "\0"'
    contains "$output" CI=yes
    contains "$output" "COPY=Bearer sbxfs-"
    lacks "$output" "$KEY"
    equals "$(logged)" "/v1/quote GET 401, credential model"
    sbxfs stop
    run -1 grep -rlF -e "$KEY" -e "$(printf %s "$KEY" | base64)" -e secret=1\" "$SBXFS_STATE_DIR"
}

@test "the process that holds the key is not root's, cannot be traced, and ends with the sandbox" {
    start_inside 'curl -sS "$API/hello" >reply; sleep 7101'
    wait_for test -s reply
    pid=$(pgrep -x sbxfs-via)
    equals "$(ps -o user=,group= -p "$pid" | xargs)" "nobody nogroup"
    run -1 as_user cat "/proc/$pid/environ"
    lacks "$(tr '\0' ' ' <"/proc/$pid/cmdline")" "$KEY"
    kill -9 "$pid"
    ends_with 125 "$job"
    inside true
    run -1 pgrep -x sbxfs-via
}

@test "on the host's network, only a request with the placeholder gets the key" {
    start_inside --net host 'echo "$API $API_KEY" >address; sleep 7102'
    wait_for test -s address
    read -r api placeholder <address
    for header in "X-None: none" "Authorization: Bearer sbxfs-0-the-key-stays-outside"; do
        run -22 as_user curl -sS --fail-with-body -H "$header" "$api/hello"
        contains "$output" "a header must hold the placeholder"
    done
    equals "$(requests)" ""
    equals "$(curl -sS -H "x-api-key: $placeholder" "$api/hello")" hello
    equals "$(keyed_requests)" 1
    run -1 grep -F "$placeholder" "$REQUESTS"
}

@test "on the host's network, a key in plain HTTP goes to an address and not to localhost" {
    use http://LocalHost/v1
    run -125 inside --net host true
    contains "$output" "could listen at localhost and get the key"
    use http://127.0.0.1/v1
    equals "$(inside --net host 'curl -sS -H "Authorization: $API_KEY" "$API/hello"')" hello
}

@test "a job cannot steer the key to another host or path, or have the request mirrored" {
    run -0 inside '
        for target in https://other.test/v1/hello //other.test/v1/hello @other.test/v1 /v10 / /v1/../admin \
            /v1/%2e%2E/admin /v1/..%2fadmin /v1/%252e%252e/admin "/v1/..;/admin" /v1/%5c..%5cadmin /v1/a%00; do
            ./raw "GET $target HTTP/1.1\n\n"
        done
        ./raw "TRACE /v1/hello HTTP/1.1\n\n"
        ./raw "CONNECT other.test:443 HTTP/1.1\n\n"
        ./raw "POST /v1/echo HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked\n\n0\n\n"
        ./raw "POST /v1/echo HTTP/1.1\nTransfer-Encoding : chunked\n\n0\n\n"
        ./raw "GET /v1/hello HTTP/1.1\nA: b\rHost: other.test\n\n"
        ./raw "GET /v1/hello HTTP/1.1\nA: $(printf %070000d 0)\n\n"'
    equals "$(grep -a ^HTTP <<<"$output" | cut -d ' ' -f 2 | xargs)" \
        "400 403 400 403 403 403 403 403 403 403 403 403 405 405 400 400 400 431"
    equals "$(requests)" ""
    contains "$(logged)" "/v1/hello TRACE 405, credential model: TRACE is not passed on"

    run -0 inside 'curl -sS -H "Host: other.test" -H "X-Forwarded-Host: other.test" -H "Range: bytes=0-3" \
        -H "X_HTTP_Method_Override: TRACE" -H "Connection: authorization, x-hop" -H "X-Hop: 1" -A "" -H Accept: \
        "$API/@scope%2fname/..a/hello"
        curl -sS -o /dev/null -w "%{http_code} %{redirect_url}" "$API/redirect"'
    equals "$output" $'hello\n307 https://other.test/v1/hello'
    equals "$(requests | xargs)" "GET /v1/@scope%2fname/..a/hello HTTP/1.1 GET /v1/redirect HTTP/1.1"
    equals "$(head -n 1 "$REQUESTS" | jq -r '.headers | sort | join("|")')" \
        "accept-encoding: identity|authorization: Bearer $KEY|host: api.test"
    inside 'curl -sS "$API/$(printf %03000d 0)/hello"'
    [[ $(logged) == *"/v1/000"*"0 ... 0"*"0/hello GET 200"* ]]
}

@test "a body that the upstream ignores cannot borrow the key of the next request" {
    inside 'printf "GET /admin HTTP/1.1\r\nX: " | curl -sS --data-binary @- "$API/hello"; curl -sS "$API/hello"'
    equals "$(grep -F "$KEY" "$REQUESTS" | jq -r .line | xargs)" \
        "POST /v1/hello HTTP/1.1 GET /v1/hello HTTP/1.1"
    : >"$REQUESTS"
    inside 'curl -sS -d TRA "$API/hello"; curl -sS -X CE "$API/hello"'
    equals "$(requests | xargs)" "POST /v1/hello HTTP/1.1 CE /v1/hello HTTP/1.1"
}

@test "a key that the upstream quotes is masked in headers and bodies, cut in two or compressed" {
    run -0 inside 'for name in quote split gzip; do curl -sSi --compressed "$API/$name"; done
        curl -sS "$API/backwards" || echo "status $?"'
    stars=${KEY//?/*}
    contains "$output" "X-Key: $stars"
    contains "$output" "wrong key $stars $stars* $stars****"
    equals "$(grep -cF "wrong key $stars" <<<"$output")" 3
    lacks "$output" real
    lacks "$output" laer
    contains "$output" "status 18"
}

@test "what is held back of an echo does not tell a right guess at the key from a wrong one" {
    run -0 inside 'for guess in sk-real/k sk-real/x sk-x other; do curl -s -d "<$guess" "$API/unfinished" || true; done'
    equals "$output" "<<<<other"
}

@test "large and chunked bodies, Expect, HEAD and several requests on one connection pass" {
    head -c 6M /dev/urandom >large
    inside 'curl -sSv -H "Expect: 100-continue" -T large "$API/echo" 2>trace | cmp - large
        grep -q "100 Continue" trace
        curl -sS -X POST -T - "$API/echo" <large | cmp - large
        curl -sSI "$API/hello" | grep -qi "^content-length: 6"
        curl -sS -X DELETE -d gone "$API/echo" | grep -qx gone
        curl -sS -d "" -w "%{num_connects}" "$API/echo" "$API/echo" | grep -qx 10
        ./raw "POST /v1/echo HTTP/1.1\nTransfer-Encoding: chunked\n\n2;a=b\nhi\n0\nA: b\n\nGET /v1/hello HTTP/1.0\n\n" >two'
    [[ $(<two) == "HTTP/1.1 200"*"hiHTTP/1.1 200"*hello ]]
    equals "$(keyed_requests)" 8
    : >"$REQUESTS"
    inside 'curl -sS "$API/hello"; curl -sS -d {} "$API/echo" "$API/echo"'
    equals "$(requests .peer | uniq -c | awk '{print $1}')" 3
    equals "$(inside 'curl -sS -H Expect: -T large -o /dev/null -w "%{http_code}" "$API/early"')" 413
}

@test "events and uploads flow as they come, and requests run side by side" {
    inside --timeout 60 'curl -sSN "$API/events" >events &
        for awaited in "data: one" word; do
            until grep -qs "$awaited" events; do sleep 0.02; done
            curl -sS "$API/release" >/dev/null
        done
        wait $!
        curl -sS --no-progress-meter -Z --parallel-immediate "$API/together?[1-8]" >together
        bash -c "port=\${API##*:}; exec 3<>/dev/tcp/127.0.0.1/\${port%%/*}
            printf \"POST /v1/duplex HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n\" >&3
            for word in ping pong; do printf \"5\r\n\$word\n\r\n\" >&3; grep -m 1 \$word <&3; done" >duplex'
    equals "$(grep -c hello together) $(xargs <duplex)" "8 ping pong"
}

@test "a reply that is cut off looks cut off, and a request without a reply is logged too" {
    run -0 inside 'for name in cut short; do curl -s "$API/$name" || echo $?; done; curl -s -0 "$API/cut" >/dev/null || echo $?'
    equals "$(xargs <<<"$output")" "half 18 half 18 56"
    start_inside 'curl -s "$API/silence" & until test -e stop; do sleep 0.02; done'
    wait_for grep -q silence "$REQUESTS"
    touch stop
    ends_with 0 "$job"
    contains "$(logged)" "/v1/silence GET unanswered, credential model"
    wait_for grep -q left "$REQUESTS"
}

@test "the upstream's certificate is verified against the authorities that the caller names" {
    get='curl -sS --fail-with-body "$API/hello"'
    SSL_CERT_FILE='' run -22 inside "$get"
    contains "$output" "no reply from https://api.test: its certificate is not trusted"
    SSL_CERT_FILE=$T/missing run -22 inside "$get"
    contains "$output" 'cannot read the file that $SSL_CERT_FILE names'
    use https://other.test/v1
    run -22 inside "$get"
    equals "$(requests)" ""
    use https://api.test/v1
    chmod 600 "$T/ca"
    equals "$(SSL_CERT_FILE='' NODE_EXTRA_CA_CERTS=$T/ca inside "$get")" hello

    mkdir -m 755 "$T/system"
    install -m 644 "$T/ca" "$T/system/$(openssl x509 -hash -noout -in "$T/ca").0"
    mount --bind "$T/system" /etc/ssl/certs
    SSL_CERT_FILE='' run inside "$get"
    umount /etc/ssl/certs
    equals "$output" hello
}

@test "the caller's proxy carries TLS, and never a key in plain HTTP" {
    export https_proxy=http://127.0.0.1:3128 http_proxy=http://127.0.0.1:3128
    use https://unresolved.test
    equals "$(inside 'curl -sS "$API/hello"')" hello
    use http://localhost/
    equals "$(inside 'curl -sS "${API}hello"')" hello
    equals "$(requests | xargs)" "CONNECT unresolved.test:443 HTTP/1.1 GET /hello HTTP/1.1 GET /hello HTTP/1.1"
    equals "$(keyed_requests)" 2
}

@test "an exec gets the credentials that it names, and from inside a run those of the run's caller" {
    mkdir a
    policy <<END
mounts: {/a: {source: ./a, access: write}}
credentials: $(credential https://api.test/v1)
profiles:
  default: {exec: true, credentials: [model], env: {pass: [REAL_KEY, COPY]}}
END
    export REAL_KEY=$KEY$'\n' COPY="Bearer $KEY"
    script='"argv":["sh","-c","env; curl -sS $API/hello"]'
    run -0 sbxfs ctl "{\"op\":\"exec\",$script,\"credentials\":[\"model\"]}"
    contains "$output" 'hello\n'
    lacks "$output" "$KEY"
    run -0 sbxfs ctl "{\"op\":\"exec\",$script}"
    lacks "$output" API
    contains "$output" "COPY=Bearer sbxfs-"
    lacks "$output" "$KEY"
    equals "$(keyed_requests)" 1

    REAL_KEY=another-callers-key run -0 sbxfs run -- sbxfs ctl "{\"op\":\"exec\",$script}"
    contains "$output" 'hello\n'
    lacks "$output" "$KEY"
    lacks "$output" another-callers-key
    contains "$(tail -n 1 "$REQUESTS")" "Bearer another-callers-key"
    equals "$(logged | grep -c '/v1/hello GET 200')" 2
    contains "$(sbxfs log)" "GET 200, credential model"
}

@test "a restart of the sidecar leaves a run its key, and gives its execs none" {
    config "credentials: $(credential https://api.test/v1)" 'env: {pass: [REAL_KEY]}'
    start_inside 'touch ready; until test -e go; do sleep 0.02; done; curl -sS "$API/hello" >reply
        sbxfs ctl "{\"op\":\"exec\",\"argv\":[\"env\"]}" >variables'
    wait_for test -e ready
    kill -9 "$(pgrep -x sbxfs-sidecar)"
    wait_for sbxfs sessions
    touch go
    ends_with 0 "$job"
    equals "$(<reply) $(logged)" "hello /v1/hello GET 200, credential model"
    contains "$(<variables)" SBXFS_RUN=
    lacks "$(<variables)" "$KEY"
}

@test "a preset's credential reaches the commands of mcp, and its file is hidden" {
    config
    mkdir ~/.config/sbxfs/presets
    printf '\xef\xbb\xbf%s \r\n' "$KEY" >model-key
    echo "credentials: $(credential https://api.test/v1 "file: $PWD/model-key")" >~/.config/sbxfs/presets/model.yaml
    call='{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":{"command":"curl -sS $API/hello; cat model-key"}}}'
    run -0 sbxfs mcp --with model <<<"$call"
    contains "$output" hello
    contains "$output" "model-key: No such file"
    equals "$(keyed_requests)" 1
    run -0 inside 'echo "${API-none}"'
    equals "$output" none
    config 'with: [model]'
    contains "$(sbxfs check --effective)" "model: $PWD/model-key as API_KEY, via https://api.test/v1"
}

@test "a project's credential replaces the config's, and other projects get only its file hidden" {
    echo "$KEY" >mine
    echo theirs >theirs
    config "credentials: {model: {from-env: UNSET, env: API_KEY}, plain: {from-env: REAL_KEY, env: PLAIN}}" \
        "projects:" "  $PWD: {credentials: $(credential https://api.test/v1 "file: ../../../work/mine")}" \
        "  /elsewhere: {credentials: {other: {file: $PWD/theirs, env: OTHER}}}"
    equals "$(inside 'ls; curl -sS "$API/hello"; echo "${OTHER-none}"' | xargs)" "raw hello none"
    equals "$(keyed_requests)" 1
    run -0 sbxfs check --effective
    contains "$output" credentials.model.via.url
    lacks "$output" UNSET
    inside -s learner --learn true
    sbxfs learn learner >"$T/learned.yaml"
    contains "$(sbxfs check --effective "$T/learned.yaml")" credentials.model.via.url
}

@test "a credential that cannot work is refused with its cause, and no message has the key" {
    refused() {
        run -125 inside true
        contains "$output" "$1"
        lacks "$output" "$KEY"
    }
    REAL_KEY=$'two\nlines' refused "must be one line"
    REAL_KEY='' refused "the variable REAL_KEY of credential model: it is empty"
    (unset REAL_KEY && refused "it is not set")
    run -125 inside --publish 3000:61100 true
    contains "$output" "cannot publish port 61100: sbxfs itself listens there"
    use http://api.test && refused "unless its host is a loopback address"
    use "https://me:$KEY@api.test" && refused "no user name or password"
    use https://api.test/v1/.. && refused "no . or .."
    use https://api.test 'file: a, from-env: B' && refused "but not both"
    config "credentials: {a: {from-env: A, env: B, via: {url: 'https://api.test', url-env: C, header: 'x: $KEY'}}}"
    refused "one {} for the key"
    config "credentials: {a: {from-env: A, env: B, via: {url: 'https://api.test'}}}"
    refused "via needs url, header and url-env"
}
