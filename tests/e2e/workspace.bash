# A workspace with two directories and a memory mount, for the tests of its processes and commands.
load common

setup() {
    common_setup
    mkdir a b mnt other
    echo one >a/file
    echo secret >b/secret.txt
    policy <<'YAML'
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, access: write}
  /scratch: {type: memory, size: 1M, access: write}
YAML
}

add_to_policy() { cat >>"$SBXFS_POLICY"; }

# usage: mount_at DIR [OPTIONS]
mount_at() { mount.fuse.sbxfs "$SBXFS_POLICY" "$1" -o "${2:-rw}"; }

# These read the mount table only, and so work on a dead mount too.
is_mounted() { grep -qF " $T/work/$1 " /proc/self/mountinfo; }
has_no_mounts() { ! grep -F "$T/" /proc/self/mountinfo; }

status_of() { sbxfs status --json | jq -r ".$1"; }
pid_of() { status_of "$1.pid"; }
session_names() { sbxfs sessions --json | jq -r '[.items[].session] | join(" ")'; }
has_sessions() { [[ $(session_names) == "$1" ]]; }

is_gone() { [[ ! -e /proc/$1 || $(ps -o stat= -p "$1") == Z* ]]; }
processes() { pgrep -f -- "$1"; }
has_no_process() { ! processes "$1" >/dev/null; }

# Starts `sbxfs run [OPTION]...` in the background on a command that waits until it is killed, or
# until /a/go exists. Sets $runner, and leaves its stderr in $T/stderr.
start_run() {
    rm -f a/started
    sbxfs run "$@" -- sh -c \
        'cat /b/secret.txt >/dev/null 2>&1; : >/a/started; until [ -e /a/go ]; do sleep 0.05; done' \
        "waiting-in-$T" 2>"$T/stderr" 3>&- &
    # shellcheck disable=SC2034 # for the caller
    runner=$!
    wait_for test -e a/started
}

# Prints a background process's exit code to $code.
# shellcheck disable=SC2034 # for the caller
collect() {
    code=0
    wait "$1" || code=$?
}
