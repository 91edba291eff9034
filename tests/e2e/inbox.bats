# Attachments, and their import into a run's inbox.
load boxes

SERVER=http://127.0.0.1:8080

# usage: attachment NAME TEXT
attachment() { printf '{"name":"%s","content":"%s"}' "$1" "$(printf %s "$2" | base64 -w0)"; }
opening() { request run.open "\"run\":\"r\",\"attachments\":[$1]${2:+,\"session\":\"$2\"}"; }
importing() { request inbox.import "\"run\":\"${2:-r}\"${1:+,\"refs\":[$1]}"; }
import_run() { call inbox.import "\"run\":\"r\"${1:+,\"refs\":[$1]}"; }

serve() {
    "$BATS_TEST_DIRNAME/attachment_server.py" "$T/fetched" 2>/dev/null 3>&- &
    wait_for test -e "$T/fetched"
}

@test "attachments get refs in order, from base64 or a data URL" {
    enter_run default '{"name":"plain","type":"text/plain","content":"b25l"},
        {"name":"wrapped","content":"dHdv\r\nIQ"}, {"content":"data:image/png;base64,dGhyZWU="},
        {"name":"url","url":"DATA:,four%20%25"}, {"name":"empty","content":""}'
    holds "$(<"$T/opened")" '[.attachments[].ref] == [range(5) | "attachment-\(.)"]' \
        '[.attachments[].size] == [3, 4, 5, 6, 0]' '.attachments[2].type == "image/png"'
    equals "$(ls "$IN")" ""
    holds "$(import_run)" '.items[0] == {ref: "attachment-0", name: "plain", size: 3,
        path: "/.sbx/inbox/r/plain"}'
    equals "$(cd "$IN" && cat plain wrapped attachment-2 url empty)" 'onetwo!threefour %'
}

@test "a host path in an attachment is dropped, never read" {
    refused "$(opening "{\"path\":\"$PWD/b/secret.txt\"}")" invalid_request attachment-0 "never read"
    refused "$(opening "{\"url\":\"file://$PWD/b/secret.txt\"}")" invalid_request attachment-0
    enter_run default "{\"name\":\"$PWD/b/secret.txt\",\"path\":\"$PWD/b/secret.txt\",\"content\":\"b25l\"}"
    lacks "$(import_run)$(<"$T/opened")" "$PWD"
    equals "$(cat "$IN/secret.txt")" one
}

@test "bad base64 gets an error that names the attachment, and leaves no run" {
    for content in 'b2*l' 'b' 'b2=l' 'data:text/plain;base64,!!!!' 'data:no-comma'; do
        refused "$(opening "$(attachment good one),{\"name\":\"photo.png\",\"content\":\"$content\"}")" \
            invalid_request attachment-1 photo.png
    done
    refused "$(opening '"text"')" invalid_request attachment-0
    refused "$(opening '{"contents":""}')" invalid_request attachment-0 contents
    refused "$(importing)" run_not_found
    wait_for eval '[[ -z $(ls "$T"/state/*/artifacts/runs) ]]'
}

@test "import is selective and repeatable, and writes each file once" {
    enter_run default "$(attachment a one),$(attachment b two)"
    first=$(import_run '"attachment-1"')
    equals "$(ls "$IN")" b
    before=$(stat -c '%i %z' "$IN/b")
    equals "$(import_run '"attachment-1","attachment-1"')" "$first"
    crash_sidecar
    equals "$(ask "$(importing)" | jq .result | names)" "a b"
    equals "$(stat -c '%i %z' "$IN/b")" "$before"
}

@test "an unknown ref is refused, and nothing is imported" {
    enter_run default "$(attachment a one)"
    for ref in attachment-1 attachment-00 attachment--1 ../ledger.json; do
        refused "$(importing "\"attachment-0\",\"$ref\"")" attachment_unknown "$ref"
    done
    equals "$(ls "$IN")" ""
}

@test "equal names get different paths" {
    enter_run default "$(attachment a.tar.gz 1),$(attachment a-2.tar.gz 2),$(attachment x/a.tar.gz 3)"
    equals "$(import_run | names)" "a.tar.gz a-2.tar.gz a-3.tar.gz"
    equals "$(cd "$IN" && cat a.tar.gz a-2.tar.gz a-3.tar.gz)" 123
}

@test "hostile names stay harmless names in the inbox" {
    long=$(printf 'x%.0s' {1..255})
    given=('a b' 'line\nbreak' .. . '' ../../../escape /etc/passwd 'C:\\Users\\me\\win' -rf 報告書.txt
        '$(touch pwned)' '\u001b[2J' "$long" "$long" "$(printf 'é%.0s' {1..200}).txt")
    for i in "${!given[@]}"; do list+=,$(attachment "${given[i]}" "$i"); done
    enter_run default "${list#,}"
    items=$(import_run)
    holds "$items" '[.items[:12][].name] == ["a b", "line\nbreak", "attachment-2", "attachment-3",
        "attachment-4", "escape", "passwd", "win", "-rf", "報告書.txt", "$(touch pwned)", "\u001b[2J"]' \
        '[.items[12:][].name | utf8bytelength] == [255, 255, 254]'
    mapfile -d '' files < <(jq -j '.items[] | .name, "\u0000"' <<<"$items")
    for i in "${!given[@]}"; do equals "$(<"$IN/${files[i]}")" "$i"; done
    equals "$(find "$T/state" "$T/work" -xdev \( -name escape -o -name pwned \) ! -path '*/inbox/*')" ""
    lacks "$(sbxfs log)" $'\033'
    refused "$(opening '{"name":"a\u0000b","content":""}')" invalid_request
}

@test "the inbox cannot be changed" {
    enter_run default "$(attachment a one)"
    import_run
    run -1 in_run r 'cd $SBXFS_INBOX; chmod u+w a || echo >>a || rm a || mv a b || touch new ||
        ln a $SBXFS_OUTBOX/a'
    equals "$(ls "$IN") $(in_run r 'cat $SBXFS_INBOX/a')" "a one"
}

@test "an inbox has limits on a file, on their number and on their sum" {
    open_session small
    full=$(attachment full "$(printf '%1000s' '')")
    details() { sbxfs ctl "$1" | jq -c '.error | [.code, .details.limit, .details.actual]'; }
    equals "$(details "$(opening "$(attachment f "$(printf '%1001s' '')")" small)")" '["limit_exceeded",1000,1001]'
    equals "$(details "$(opening "$full,$full,$full" small)")" '["limit_exceeded",2500,3000]'
    equals "$(details "$(opening '{},{},{},{},{}' small)")" '["limit_exceeded",4,5]'

    # An unbound run meets its profile's limits when it imports.
    sbxfs ctl "$(opening "$full,$full,$full")"
    call run.bind '"run":"r","session":"small"'
    equals "$(details "$(importing)")" '["limit_exceeded",2500,3000]'
    equals "$(import_run '"attachment-0","attachment-1"' | names)" "full full-2"
    equals "$(details "$(importing '"attachment-2"')")" '["limit_exceeded",2500,3000]'
}

@test "a URL is fetched only on import, once, and only if the session's network allows it" {
    serve
    for profile in default named listed open; do
        open_run "$profile" "$profile" "{\"name\":\"f\",\"url\":\"$SERVER/file?key=t0ken\"}"
    done
    refused "$(importing '' default)" op_forbidden attachment-0 127.0.0.1:8080
    refused "$(importing '' named)" op_forbidden
    equals "$(<"$T/fetched")" ""
    contains "$(sbxfs log --denied -s default)" 127.0.0.1:8080
    for profile in listed listed open; do
        holds "$(sbxfs ctl "$(importing '' $profile)")" '.result.items[0].size == 8'
    done
    equals "$(wc -l <"$T/fetched")" 2
    mount_session listed
    equals "$(<"$SBX/inbox/listed/f")" fetched
    lacks "$(sbxfs log --json)" t0ken
}

@test "a listed name that leads to a private address, and a redirect off the list, are refused" {
    serve
    echo '127.0.0.1 localhost inner.test' >/run/hosts
    mount --bind /run/hosts /etc/hosts
    open_run named named '{"url":"http://inner.test:8080/private"}'
    refused "$(importing '' named)" op_forbidden loopback
    open_run r listed "{\"url\":\"$SERVER/to/http://localhost:8080/private\"},
        {\"url\":\"$SERVER/to/file://$PWD/b/secret.txt\"}, {\"url\":\"$SERVER/to//file\"}"
    refused "$(importing '"attachment-0"')" op_forbidden localhost
    refused "$(importing '"attachment-1"')" unavailable "http or https"
    run -1 grep -x /private "$T/fetched"
    holds "$(import_run '"attachment-2"')" '.items[0].size == 8'
}

@test "a download that fails says why, and imports nothing" {
    serve
    enter_run listed "$(attachment a one)$(printf ',{"url":"%s"}' "$SERVER"/{missing,large,short,loop})"
    refused "$(importing)" unavailable attachment-1 404
    refused "$(importing '"attachment-2"')" limit_exceeded attachment-2 1000
    refused "$(importing '"attachment-3"')" unavailable attachment-3
    refused "$(importing '"attachment-4"')" unavailable redirects
    equals "$(ls "$IN")" ""
}

@test "a stalled download delays no other run, and closing its run ends it" {
    serve
    open_run r open "{\"url\":\"$SERVER/stall\"}"
    sbxfs ctl "$(importing)" >reply 3>&- &
    wait_for grep -q stall "$T/fetched"
    open_run other open "$(attachment a one)"
    sbxfs ctl "$(importing '' other)"
    call run.close '"run":"r"'
    wait $! || true
    holds "$(<reply)" '.error.code == "run_not_found"'
    run -1 pgrep -x sbxfs-fetch
}
