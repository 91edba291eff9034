# Clients that are too large for CI. Every address here belongs to this file's own network namespace.
# shellcheck disable=SC2154 # bats sets $stderr
load ../../tests/e2e/common
load ../../tests/e2e/sandbox/common

setup_file() {
    export SHARED=$BATS_FILE_TMPDIR
    cd "$SHARED" || return
    ip address add 203.0.113.7 dev lo
    printf '%s\n' '127.0.0.1 localhost' '203.0.113.7 registry.test api.registry.test other.test' >hosts
    mount --bind hosts /etc/hosts
    mkdir site
    echo hello >site/hello
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=DNS:registry.test -keyout key -out site/ca 2>/dev/null
    python3 "$SBXFS_SOURCE/tests/e2e/sandbox/servers.py" site site/ca key >>requests 2>errors 3>&- &
    export SERVERS=$!
    wait_for grep -q ready requests
}

teardown_file() { kill "$SERVERS"; }

setup() {
    sandbox_setup
    cp "$SHARED/site/ca" .
    : >"$SHARED/requests"
}

# Runs a client as an ordinary user. usage: reaches_only_listed FAILURES [RUN-OPTION]... COMMAND...
reaches_only_listed() {
    : >"$SHARED/requests"
    run -0 --separate-stderr as_user sbxfs run --net={registry.test:443,'*.registry.test',localhost:8080} \
        "${@:2}" {https://registry.test,http://{api.registry.test,localhost:8080}}/hello \
        http://{other.test,registry.test:8080}/hello
    equals "$(xargs <<<"$output")" "hello hello hello $1"
    contains "$stderr" "connect other.test: not allowed"
    contains "$stderr" "connect registry.test:8080: not allowed"
    equals "$(wc -l <"$SHARED/requests")" 3
}

@test "Java reaches listed hosts and no others" {
    cp "$BATS_TEST_DIRNAME/Get.java" .
    keytool -importcert -noprompt -file ca -keystore authorities -storepass public 2>/dev/null
    give_to_user
    reaches_only_listed "UnknownHostException ConnectException" \
        java -Djavax.net.ssl.trustStore=authorities -Djavax.net.ssl.trustStorePassword=public Get.java
}

@test "Go reaches listed hosts and no others, with its own resolver and with the C library's" {
    GOCACHE=$T/cache go build -o get "$BATS_TEST_DIRNAME/get.go"
    give_to_user
    for resolver in go cgo; do
        reaches_only_listed "failed failed" --env SSL_CERT_FILE=ca --env GODEBUG=netdns=$resolver ./get
    done
}

@test "Maven fetches from a listed repository, and not from another" {
    local id='<groupId>t</groupId><artifactId>base</artifactId><version>1</version>'
    project() { echo "<project><modelVersion>4.0.0</modelVersion>$1<packaging>pom</packaging></project>"; }
    mkdir -p "$SHARED/site/t/base/1"
    project "$id" >"$SHARED/site/t/base/1/base-1.pom"
    project "<parent>$id<relativePath/></parent><artifactId>app</artifactId><repositories><repository>
        <id>central</id><url>http://registry.test:8080</url></repository></repositories>" >pom.xml
    echo '<settings/>' >settings # Maven's own would block a repository without TLS
    run -1 sbxfs run --net other.test mvn -B -q -U -gs settings validate
    contains "$output" "connect registry.test: not allowed"
    sbxfs run --net registry.test:8080 mvn -B -q -U -gs settings validate
    contains "$(cat "$SHARED/requests")" base-1.pom
}
