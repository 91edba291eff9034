# What the tests of the daemon share: one source, and two sessions that have it at one/w and two/w.
load common

# usage: mount_sessions [MOUNT-SETTINGS]
mount_sessions() {
    mkdir -p src one two
    policy <<<"mounts: {/w: {source: ./src, access: write${1:+, $1}}}"
    mount.fuse.sbxfs policy.yaml one -o session=one
    mount.fuse.sbxfs policy.yaml two -o session=two
}

# usage: daemon FIELD   Prints that field of the daemon's status.
daemon() { sbxfs status --json | jq -r ".daemon.$1"; }

needs_passthrough() {
    needs_kernel 'FUSE passthrough' test "$(daemon passthrough)" = true
}

holds() { [[ $(cat "$1" 2>/dev/null) == "$2" ]]; }
