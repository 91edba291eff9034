# `sbxfs mcp`, with the protocol's official SDK as the client, and on the wire.
load requests

sdk() { timeout 60 node "$BATS_TEST_DIRNAME/mcp-client.mjs" "$@"; }

@test "the official client runs commands, and reads, writes, edits, lists and searches" {
    sdk work -s agent
    contains "$(sbxfs log -s agent)" 'src/é b.c'
}

@test "every tool is bound by the session, and explains what was refused" {
    sdk confinement -s agent
}

@test "a long call holds up no other, and cancelling it kills the command" {
    sdk cancellation
}

@test "a revision is agreed by handshake, or named in each request" {
    meta() { printf '"_meta":{"io.modelcontextprotocol/protocolVersion":"%s"%s}' "$@"; }
    modern=$(meta 2026-07-28 ',"io.modelcontextprotocol/clientCapabilities":{}')
    sbxfs mcp >answers <<JSON
{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05"}}
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"1999-01-01"}}
{"jsonrpc":"2.0","id":2,"method":"server/discover","params":{$modern}}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{$modern,"name":"read","arguments":{"path":"file"}}}
{"jsonrpc":"2.0","id":4,"method":"tools/list","params":{$(meta 1999-01-01)}}
{"jsonrpc":"2.0","id":5,"method":"tools/list","params":{$(meta 2026-07-28)}}
JSON
    holds "$(jq -s . answers)" '.[0].result.protocolVersion == "2024-11-05"' \
        '.[1].result.protocolVersion == "2025-11-25"' '.[2].result.supportedVersions[0] == "2026-07-28"' \
        '.[3].result | .resultType == "complete" and .content[0].text == "public\n"' \
        '.[4].error | .code == -32022 and .data.requested == "1999-01-01"' '.[5].error.code == -32602'
}

@test "a bad message gets an error, and the server goes on" {
    printf '%s\r\n' $'\xef\xbb\xbf{"jsonrpc":"2.0","id":"a","method":"ping"}' '' '{"jsonrpc":' \
        '{"id":1,"method":"ping"}' '{"jsonrpc":"2.0","id":2,"method":"nothing"}' \
        '{"jsonrpc":"2.0","method":"notifications/nothing"}' \
        '[{"jsonrpc":"2.0","id":3,"method":"ping"}]' | sbxfs mcp >answers
    holds "$(jq -s . answers)" '.[0] == {jsonrpc: "2.0", id: "a", result: {}}' \
        '(.[1:4] | map(.error.code)) == [-32700, -32600, -32601]' '.[4][0].id == 3' 'length == 5'
}

@test "nothing is left running when the client goes away" {
    begin_talk mcp
    say '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":{"command":"sleep 4242"}}}'
    wait_for sleepers_are 1
    kill -9 "$talker"
    wait_for sleepers_are 0
}
