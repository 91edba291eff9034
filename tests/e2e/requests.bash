# For tests that send requests. The session "agent" may use /a and not /b; "other" the opposite.
load common

setup() {
    common_setup
    mkdir a b
    echo public >a/file
    echo classified >b/secret.txt
    echo s3cr3t-t0ken >token
    echo other-s3cr3t >other-token
    policy <<'YAML'
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, access: write}
credentials:
  forge: {file: ./token, env: FORGE_TOKEN}
  cloud: {file: ./other-token, env: CLOUD_TOKEN}
profiles:
  default: {exec: true, allow: [/a]}
  agent: {exec: true, allow: [/a], credentials: [forge]}
  other: {exec: true, allow: [/b]}
  idle: {allow: [/a], exec: false}
  small: {exec: true, allow: [/a], limits: {timeout: 1m, output: 100, audit: 64k}}
YAML
}

# LeakSanitizer reports only at an orderly exit.
teardown() {
    if is_sanitized; then timeout 30 sbxfs stop || true; fi
    common_teardown
}

# usage: holds JSON CONDITION...   Each is a jq expression.
holds() {
    local all
    printf -v all '(%s) and ' "${@:2}"
    [[ $(jq "$all true" <<<"$1") == true ]] && return
    printf 'expected: %s\n' "${@:2}" >&2
    printf '      of: %.2000s\n' "$1" >&2
    return 1
}

# usage: refused REQUEST CODE [TEXT]...   The owner gets that error, with each TEXT in the message.
refused() {
    local reply text
    reply=$(sbxfs ctl <<<"$1") && echo "not refused: ${1:0:200}" >&2 && return 1
    contains "$reply" "\"code\":\"$2\"" || return
    for text in "${@:3}"; do contains "$reply" "$text" || return; done
}

open_session() { sbxfs ctl "{\"op\":\"session.open\",\"session\":\"$1\"}" >/dev/null; }

# usage: shell_exec SCRIPT [MEMBERS]   Prints a request to run SCRIPT, which has no double quote.
shell_exec() { printf '{"op":"exec","argv":["sh","-c","%s"]%s}\n' "$1" "${2:+,$2}"; }

# Mounts a session, and makes $SBX its control directory.
mount_session() {
    mkdir -p "$T/mnt/$1"
    mount.fuse.sbxfs "$SBXFS_POLICY" "$T/mnt/$1" -o "session=$1"
    SBX=$T/mnt/$1/.sbx
}

# usage: ask REQUEST   Through $SBX; the request has no id.
ask() { echo "{\"id\":\"asked\",${1#\{}" >"$SBX/ctl" && cat "$SBX/replies/asked"; }

# A conversation with one `sbxfs ctl`, or with the named command. All that it prints is in $T/heard.
begin_talk() {
    rm -f "$T/said"
    mkfifo "$T/said"
    sbxfs "${1:-ctl}" >"$T/heard" 2>"$T/complaints" <"$T/said" 3>&- &
    talker=$!
    exec {mouth}>"$T/said"
}
say() { printf '%s\n' "$@" >&"$mouth"; }
end_talk() {
    exec {mouth}>&-
    wait "$talker" || true
}

# Waits for a whole line that matches the pattern, and prints the last such line.
heard() { wait_for grep -qs "$1.*}$" "$T/heard" && grep "$1" "$T/heard" | tail -n 1; }
reply_to() { heard "^{\"id\":\"$1\",\"ok\""; }

# usage: streamed ID stdout|stderr   The bytes so far.
streamed() { sed -n "s/^{\"id\":\"$1\",\"event\":\"$2\",\"data\":\"\(.*\)\"}$/\1/p" "$T/heard" | base64 -d; }
has_streamed() { [[ $(streamed "$1" stdout) == *"$2"* ]]; }

# Each file of tests has a PID namespace, so these see only what the test started.
sidecar_pid() { pgrep -x sbxfs-sidecar; }
sleepers() { pgrep -cxf 'sleep 4242' || true; }
sleepers_are() { [[ $(sleepers) == "$1" ]]; }
is_gone() { [[ ! -e /proc/$1 ]]; }
peak_kib() { awk '$1 == "VmHWM:" { print $2 }' "/proc/$1/status"; }

crash_sidecar() {
    local pid
    pid=$(sidecar_pid)
    kill -9 "$pid"
    wait_for is_gone "$pid"
    sbxfs ctl '{"op":"status"}' >/dev/null
}
