# The promises of SECURITY.md that no other file tests, and its references to those that do.
load common

setup() {
    common_setup
    mkdir project
    policy <<<'mounts: {/project: {source: ./project, access: write}}'
}

# Prints each reference of the page $1 that leads to no test.
dead_references() {
    sed -nE 's/^\| .* \| `([^`]+)`: (.*) \|$/\1 \2/p' "$1" | while read -r file words; do
        grep -E '^(@test|def test_)' "$BATS_TEST_DIRNAME/$file" | tr _ ' ' |
            grep -qF "${words//_/ }" || echo "$file: $words"
    done
}

# A program that connects to a socket, waits some seconds, and says: greeted, closed or open.
first_words='
import socket, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect(sys.argv[1])
peer.settimeout(float(sys.argv[2]))
try:
    print(peer.recv(1) and "greeted" or "closed")
except TimeoutError:
    print("open")'

@test "each promise names a test that exists" {
    page=$SBXFS_SOURCE/SECURITY.md
    equals "$(dead_references "$page")" ""
    equals "$(sed -n '/^## Promises/,/^## What/p' "$page" | grep '^| ' |
        grep -vE '\| (Test|`[^`]+`: .*) \|$')" ""

    echo '| Pigs fly. | `run.bats`: has wings |' >page.md
    equals "$(dead_references page.md)" "run.bats: has wings"
}

@test "a session cannot reach the workspace's sockets, even with the host's network" {
    unset SBXFS_POLICY
    cd project
    sbxfs run -- true
    socket=$(echo "$T"/state/*/sidecar.sock)
    equals "$(python3 -c "$first_words" "$socket" 30)" greeted

    for paths in --quiet --read="$T"; do
        run -1 sbxfs run --net host "$paths" -- python3 -c "$first_words" "$socket" 30
        contains "$output" FileNotFoundError
    done
    # The host's network brings its abstract sockets along, so the workspace must have none.
    equals "$(ss -Hxl | grep @)" ""
}

@test "another user cannot use a workspace's sockets, whatever their modes" {
    sbxfs run -- true
    folder=$(dirname "$T"/state/*/sidecar.sock)
    equals "$(stat -c %a "$T/state" "$folder" | xargs)" "700 700"
    chmod 755 "$T/state" "$folder"
    chmod 777 "$folder"/*.sock
    before=$(pgrep -f "sbxfs-daemon $folder")

    for name in sidecar daemon keeper; do
        equals "$(as_user python3 -c "$first_words" "$folder/$name.sock" 30)" closed
    done
    equals "$(python3 -c "$first_words" "$folder/sidecar.sock" 30)" greeted
    equals "$(python3 -c "$first_words" "$folder/daemon.sock" 0.1)" open
    # The owner's connection to the keeper would have stopped the workspace.
    sbxfs run -- true
    equals "$(pgrep -f "sbxfs-daemon $folder")" "$before"
}
