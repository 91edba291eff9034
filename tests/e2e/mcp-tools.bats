# `sbxfs mcp`: background commands, drafts, images, the size of results, and unparsable requests.
# Every address here belongs to this file's own network namespace.
# shellcheck disable=SC2034 # say() uses $mouth
load requests

in_project() {
    unset SBXFS_POLICY
    cd a || return
    git init -q
    # An ordinary user may not be able to read the checkout.
    cp "$BATS_TEST_DIRNAME"/mcp-{sdk,tools}.mjs "$T"
}
sdk() { timeout 100 node "$T/mcp-tools.mjs" "$@"; }

@test "a server that one call starts answers the next, until it is stopped" {
    in_project
    sdk server
}

@test "so it does for an ordinary user, with a draft, a list of hosts and a published port" {
    in_project
    give_to_user
    as_user timeout 100 node "$T/mcp-tools.mjs" server --draft --net localhost:7001 --publish 4000:3000
    [[ ! -e server.py ]]
}

@test "a background command's failure shows, and none outlasts the server" {
    in_project
    sdk failures
    wait_for sleepers_are 0
}

@test "a server that is killed inside a longer run takes its background commands along" {
    mkfifo "$T/said"
    # shellcheck disable=SC2016 # for the shell in the sandbox
    sbxfs run -- bash -c 'sbxfs mcp <&0 & until [ -e go ]; do sleep .05; done; kill -9 $!
        until [ -e end ]; do sleep .05; done' <"$T/said" >"$T/heard" 3>&- &
    talker=$!
    exec {mouth}>"$T/said"
    say '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":{"command":"sleep 4242","background":true}}}'
    contains "$(heard '"id":1,')" "running in the background"
    wait_for sleepers_are 1
    touch a/go
    wait_for sleepers_are 0
    kill -0 "$talker"
    touch a/end
    end_talk
}

@test "long output keeps its ends, and no result, denial or error passes the limit" {
    in_project
    sdk commandLimits --draft
}

@test "a session with a draft, and no other, has tools for its diff and checkpoints" {
    in_project
    sdk draft -s agent --draft
    sdk noDraft
}

@test "read, list and search give everything in parts, even one very long line" {
    in_project
    sdk fileLimits
}

@test "an image is known by its content, and one that a client would refuse is not sent" {
    in_project
    sdk images
}

@test "a request that cannot be parsed gets an error with its id" {
    in_project
    sdk surrogate
    {
        printf '%s\n' '{"id":1,"method":"\ud800"}' \
            '{"params":{"id":9,"a":["\"id\":9,\\","\udc00}"]},"\ud800":0, "id" : "two" }' \
            $'{"method":"\xff","\\u0069d":3}' '{"params":1e999,"id":4}' '{"id":5,"method":' \
            '[{"id":6},{"method":"\ud800"},{"id":7}]' '{"params":{"id":9},"method":"\ud800"}' '{"id":09}'
        printf '{"params":"%s","id":8}\n' "$(head -c 3000 /dev/zero | tr '\0' '\1')"
        printf '{"params":"'
        head -c 65M /dev/zero
        printf '%s\n' '","id":10}' '{"jsonrpc":"2.0","id":11,"method":"ping"}' \
            '{"id":1.5}' '{"id":"\ud800"}' '{"id":123456789012345678901234567890}'
    } | sbxfs mcp >"$T/answers"
    holds "$(head -n 12 "$T/answers" | jq -s flatten)" \
        'map(.id) == [1, "two", 3, 4, 5, 6, 7, null, null, 8, 10, 11, 1.5]' \
        'all(.[:10][]; .error.code == -32700)' '.[10].error.code == -32600' '.[11].result == {}'
    equals "$(tail -n +13 "$T/answers" | cut -d, -f1)" $'{"id":"\\ud800"\n{"id":123456789012345678901234567890'
}
