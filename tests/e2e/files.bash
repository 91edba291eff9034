# What the tests of the daemon share: one source, and two sessions that have it at one/w and two/w.
load common

# usage: mount_sessions [MOUNT-SETTINGS]   With is_cached, session one has a draft.
mount_sessions() {
    mkdir -p src one two
    policy <<<"mounts: {/w: {source: ./src, access: write${1:+, $1}}}"
    if is_cached; then
        link_cached_view one /w -s one
    else
        mount.fuse.sbxfs policy.yaml one -o session=one
    fi
    mount.fuse.sbxfs policy.yaml two -o session=two
}

# usage: daemon FIELD   Prints that field of the daemon's status.
daemon() { sbxfs status --json | jq -r ".daemon.$1"; }

needs_passthrough() {
    needs_kernel 'FUSE passthrough' test "$(daemon passthrough)" = true
}

holds() { [[ $(cat "$1" 2>/dev/null) == "$2" ]]; }
