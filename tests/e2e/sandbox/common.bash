# What the tests of sandboxes share.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox

# The test starts in a directory for the built-in policy.
sandbox_setup() {
    common_setup
    umask 022
    started=()
}

# A run that is killed on its way out would upset the leak checker.
sandbox_teardown() {
    local pid
    for pid in "${started[@]}"; do
        if kill "$pid" 2>/dev/null; then wait "$pid" || true; fi
    done
    common_teardown
}

# Runs a script in a sandbox. usage: inside [RUN-OPTION]... SCRIPT
inside() { sbxfs run "${@:1:$#-1}" -- sh -ec "${*: -1}"; }

# The same in the background, as $job. It does not hold bats' own descriptor.
start_inside() {
    sbxfs run "${@:1:$#-1}" -- sh -ec "${*: -1}" 3>&- &
    job=$!
    started+=("$job")
}

# usage: ends_with STATUS PID
ends_with() {
    local status=0
    wait "$2" || status=$?
    equals "$status" "$1"
}

# Each test file has its own process namespace, and marks its sleepers by their time.
is_running() { pgrep -xf "$1" >/dev/null; }
is_gone() { ! is_running "$1"; }

temporary_dirs() { find "$SBXFS_STATE_DIR"/*/tmp -mindepth 1 -maxdepth 1 | wc -l; }
has_temporary_dirs() { (($(temporary_dirs) == $1)); }

# A policy with ./a as the writable /a, and a default profile with these settings.
policy_with_profile() {
    mkdir -p a
    policy <<END
mounts:
  /a: {source: ./a, access: write}
profiles:
  default: {$1}
END
}

make_repository() {
    git init -q -b main .
    echo one >file
    git add -A
    git commit -qm first
}

# A disk may take long to free thousands of files.
work_in_memory() {
    needs_plain_build "it is a long job, and the other tools cover the same calls"
    mount -t tmpfs -o mode=755 tmpfs "$T/work"
    cd "$T/work" || return
}

# For bash in a sandbox: `serve PORT [ADDRESS]` serves the file ./hello, and returns once it listens.
# shellcheck disable=SC2034 # the tests use it
OWN_SERVER='serve() { read -r < <(python3 -S /dev/fd/4 "$@" 4<<END
import socket, sys
host = (sys.argv + ["0.0.0.0"])[2]
server = socket.create_server((host, int(sys.argv[1])), family=10 if ":" in host else 2)
print(flush=True)
while client := server.accept()[0]:
    client.recv(4096)
    client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + open("hello", "rb").read())
    client.close()
END
); }
'

# Prints what the tool `run` says. usage: mcp_run SCRIPT [MCP-OPTION]...
mcp_run() {
    jq -nc --arg s "$1" '{jsonrpc: "2.0", id: 1, method: "tools/call",
        params: {name: "run", arguments: {command: $s}}}' | sbxfs mcp "${@:2}" |
        jq -r '.result.content[0].text'
}
