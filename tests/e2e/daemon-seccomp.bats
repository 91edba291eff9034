# The daemon's seccomp filter.
load files

@test "every thread of the daemon and of its child has the filter, for root and an ordinary user" {
    filters() { awk '/^Seccomp_filters:/ { print $2 }' "$@" | sort -u; }
    check_daemon() {
        local pid child
        equals "$("$@" sbxfs run -q -- cat /w/file)" text
        pid=$("$@" sbxfs status --json | jq .daemon.pid)
        child=$(pgrep -P "$pid")
        equals "$(filters "/proc/$pid"/task/*/status "/proc/$child"/task/*/status)" \
            $(($(filters /proc/self/status) + 1))
        "$@" sbxfs stop
    }
    mkdir src
    echo text >src/file
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    check_daemon env
    give_to_user
    check_daemon as_user
}

@test "the filter refuses exec, ptrace, mounts and network sockets, and allows their twins" {
    needs_plain_build "a sanitizer needs exec for its reports"
    refused() { awk -v who="$1" '$1 == who && $3 == "ENOSYS" { print $2 }' | xargs; }
    allowed() { awk -v who="$1" '$1 == who && $3 != "ENOSYS" { print $2 ":" $3 }' | xargs; }
    daemon-calls >free
    daemon-calls --filtered >filtered
    for who in first thread child; do
        for call in execve ptrace mount socket-ipv4 ioctl-freeze clone-namespace \
            {pin,policy}-other; do
            contains "$(allowed "$who" <free)" "$call:"
            contains "$(refused "$who" <filtered)" "$call"
        done
        equals "$(allowed "$who" <filtered)" "$(echo socket-unix:done ioctl-reflink:EBADF \
            clone-thread:EINVAL prctl-name:EFAULT {pin,policy}-self:EINVAL close:EBADF)"
    done
}

# A refused call often has a fallback, so other tests would only get slower.
@test "the filter refuses nothing that the daemon asks for, but clone3" {
    mkdir -p plain src direct draft
    policy <<'YAML'
mounts: {/w: {source: ./src, access: write}}
profiles: {default: {}, guest: {user: nobody}}
YAML
    SBXFS_SAME_CPU=always mount.fuse.sbxfs policy.yaml direct
    pid=$(daemon pid)
    strace -f -Z -o trace -p "$pid" -p "$(pgrep -P "$pid")" 2>attached 3>&- &
    tracer=$!
    is_attached() { [[ $(grep -sc attached attached) -ge 2 ]]; }
    wait_for is_attached

    random-ops -s 1 -n 300 plain direct/w
    mount.fuse.sbxfs policy.yaml draft -o session=draft,draft
    random-ops -s 2 -n 300 plain draft/w
    echo text >src/file
    sbxfs reload
    equals "$(sbxfs run -q -s guest -- cat /w/file)" text
    umount direct draft
    sbxfs stop
    wait "$tracer"
    grep -q ENOENT trace
    equals "$(grep ENOSYS trace | grep -v clone3 | head)" ""
}
