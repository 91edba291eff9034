# For tests of boxes, inboxes and outboxes. The profile "small" has limits that are quick to reach.
load requests

setup() {
    common_setup
    mkdir a b
    echo public >a/file
    echo classified >b/secret.txt
    box_policy ''
}

# usage: box_policy LINE   The line is added to the policy.
box_policy() {
    policy <<YAML
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, access: write}
  /own: {type: private, access: write}
rules: {hide: [.env], deny: [locked]}
profiles:
  default: {exec: true, allow: [/a, /own]}
  small: {exec: true, allow: [/a], limits: {file-size: 1000, run-size: 2500, run-files: 4}}
  listed: {allow: [/a], network: [127.0.0.1], limits: {file-size: 1000}}
  named: {allow: [/a], network: [inner.test]}
  open: {allow: [/a], network: host}
$1
YAML
}

# usage: request OPERATION [MEMBERS]
request() { printf '{"op":"%s"%s}' "$1" "${2:+,$2}"; }

# usage: call OPERATION [MEMBERS]   Prints the result of a request that must succeed.
call() {
    local reply
    reply=$(request "$@" | sbxfs ctl) || { echo "$1 failed: $reply" >&2 && return 1; }
    reply=${reply#*'"result":'}
    echo "${reply%\}}"
}

# usage: as_client NAME OPERATION [MEMBERS]   Prints the reply that a hub's client would get.
as_client() {
    printf '{"as":{"client":"%s","profiles":["default"],"artifact_roots":["/a/out"]},"request":%s}\n' \
        "$1" "$(request "$2" "\"id\":\"1\"${3:+,$3}")" |
        "$BATS_TEST_DIRNAME/sidecar_socket.py"
}

acquire() { call box.acquire "\"reuse_key\":\"$1\"${2:+,\"profile\":\"$2\"}" | jq -re .session; }

# usage: open_run RUN PROFILE [ATTACHMENTS]   Binds it to the session that is named like the profile.
open_run() {
    open_session "$2"
    call run.open "\"run\":\"$1\",\"session\":\"$2\",\"attachments\":[${3:-}]" >"$T/opened"
}

# usage: enter_run PROFILE [ATTACHMENTS]   Opens the run "r"; $IN and $OUT lead through a mount.
enter_run() {
    open_run r "$@"
    mount_session "$1"
    export IN=$SBX/inbox/r OUT=$SBX/outbox/r
}

# usage: in_run RUN SCRIPT   Runs it in a sandbox, with its output and exit code.
in_run() {
    local result
    result=$(call exec "\"run\":\"$1\",\"argv\":[\"sh\",\"-c\",$(jq -n --arg s "$2" '$s')]") || return
    jq -j '.stdout, .stderr' <<<"$result"
    [[ $result == *'"exit_code":0,'* ]]
}

listing() { (cd "$1" && echo *); }
names() { jq -r '[.items[].name] | join(" ")'; }
export_run() { call outbox.export "\"run\":\"r\"${1:+,\"paths\":$1}"; }
take_run() { call artifact.take "\"run\":\"r\",\"to\":\"$T/taken\"${1:+,\"ids\":[\"$1\"]}"; }
stored_contents() { find "$T"/state/*/artifacts/content -type f | wc -l; }
