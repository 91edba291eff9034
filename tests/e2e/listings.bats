# Listings on a connection whose kernel no longer asks before it opens a directory.
load files

# Walks $1 often enough for the daemon to stop the kernel's asking, if it may.
walk_often() {
    mkdir -p "$2"/many/{1..40}
    sbxfs sync
    for _ in 1 2 3 4; do find "$1" >/dev/null 2>&1 || true; done
}

stop_opens() {
    walk_often one/w src
    local before
    before=$(daemon requests)
    ls -f one/w/many/1 >/dev/null
    equals "$(daemon requests)" "$before"
}

opens() { python3 -c 'import os, sys; os.open(sys.argv[1], os.O_DIRECTORY)' "$1" 2>/dev/null; }
names() { find "$1" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | xargs; }

@test "a walk that is repeated makes no request for a directory" {
    mount_sessions
    stop_opens
    before=$(daemon requests)
    equals "$(find one/w | wc -l)" 42
    # find asks for the type of the file system.
    (($(daemon requests) - before <= 2))
}

@test "a kept listing follows the host, another session and the session itself" {
    mount_sessions
    stop_opens
    touch -r src/many/1 stamp
    touch src/many/1/host two/w/many/2/other one/w/many/3/own
    # The kernel would notice a new time by itself.
    touch -r stamp src/many/1
    equals "$(names one/w/many/3)" own
    sbxfs sync
    equals "$(names one/w/many/1) $(names one/w/many/2)" "host other"
}

@test "a directory without a watch is listed anew each time" {
    SBXFS_MAX_WATCHES=42 mount_sessions
    stop_opens
    mkdir src/unwatched
    sbxfs sync
    for name in a b c; do
        equals "$(names one/w/unwatched)" "${last-}"
        touch -r src/unwatched stamp
        touch "src/unwatched/$name"
        touch -r stamp src/unwatched
        last=$(names src/unwatched)
    done
    equals "$(daemon unwatched)" 1
}

@test "the control directory is listed anew each time" {
    mount_sessions
    stop_opens
    equals "$(names one/.sbx/replies)" ""
    echo '{"id":"1","op":"status"}' >one/.sbx/ctl
    equals "$(names one/.sbx/replies)" 1
}

@test "a session with a denied directory cannot open it, however often it walks" {
    mkdir -p src/private src/public one
    policy <<<'{mounts: {/w: {source: ./src, access: write}}, rules: {deny: [/w/private]}}'
    mount.fuse.sbxfs policy.yaml one
    walk_often one/w src
    run -1 opens one/w/private
    opens one/w/public
}

@test "an ordinary user who has made an unreadable directory cannot open it after many walks" {
    mkdir src
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    give_to_user
    run -1 as_user sbxfs run -- bash -ec 'mkdir -p many/{1..40}; mkdir -m 0 closed
        for _ in 1 2 3 4; do find many >/dev/null; done; exec 4<many; echo opened; exec 5<closed'
    equals "${lines[0]}" opened
    contains "$output" 'closed: Permission denied'
}

@test "a session that may not use a mount cannot open that, though it has never looked at it" {
    mkdir -p src other one
    policy <<<'mounts: {/w: {source: ./src}, /other: {source: ./other}}'
    mount.fuse.sbxfs policy.yaml one -o allow=/w
    walk_often one/w src
    run -1 opens one/other
    opens one/w
}

@test "a directory that is denied later cannot be listed, nor a name that is hidden later" {
    mount_sessions
    mkdir -p src/many/{1,2}
    touch src/many/1/name src/many/2/{shown,secret}
    stop_opens
    exec {held}<one/w/many/1
    echo 'rules: {deny: [/w/many/1], hide: [secret]}' >>policy.yaml
    sbxfs reload
    for dir in one/w/many/1 "/proc/self/fd/$held/"; do
        run -2 ls "$dir"
        contains "$output" "Permission denied"
        lacks "$output" name
    done
    contains "$(cat one/.sbx/denials)" /w/many/1
    equals "$(names one/w/many/2)" shown
    equals "$(names src/many/1)" name
}

@test "readers of one large directory each get every name once" {
    mkdir -p src/large
    (cd src/large && seq 3000 | xargs touch)
    mount_sessions 'cache: none'
    python3 - one/w/large <<'END'
import os, sys
early = os.scandir(sys.argv[1])
seen = [next(early).name]
os.mknod("src/large/new")
late = os.scandir(sys.argv[1])
later = [next(late).name]
seen += [entry.name for entry in early if entry.name != "new"]
later += [entry.name for entry in late]
assert sorted(later) == sorted(os.listdir("src/large"))
assert sorted(set(seen) | {"new"}) == sorted(later) and len(seen) == len(set(seen))
END
}
