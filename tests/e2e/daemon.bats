# The daemon at its limits, and when things around it fail.
load files

@test "with passthrough, writes do not pass the daemon; when checked or switched off, they do" {
    requests_for_writes() {
        local before
        before=$(daemon requests)
        dd if=/dev/zero of=one/w/file bs=4k count=500 status=none
        echo $(($(daemon requests) - before))
        cmp -n 2048000 src/file /dev/zero && umount one two && sbxfs stop
    }
    mount_sessions
    needs_passthrough
    (($(requests_for_writes) < 100))
    SBXFS_NO_PASSTHROUGH=1 mount_sessions
    (($(requests_for_writes) >= 500))
    mount_sessions 'io: checked'
    (($(requests_for_writes) >= 500))
}

@test "a tree of more files than the daemon has descriptors is walked, and its nodes are let go" {
    mkdir src
    (cd src && mkdir {1..20} && touch {1..20}/{1..150})
    (ulimit -n 256 && mount_sessions)
    export SBXFS_POLICY=$PWD/policy.yaml
    equals "$(find one/w -type f -size 0 -exec cat {} + -print | wc -l)" 3000
    (($(daemon inodes) > 3000))
    rm -r one/w/*
    has_let_go() { (($(daemon inodes) < 10)); }
    wait_for has_let_go
}

@test "a session that holds all the files it can leaves descriptors for another" {
    mkdir src
    echo text >src/file
    (ulimit -n 512 && mount_sessions)
    export SBXFS_POLICY=$PWD/policy.yaml
    python3 -Sc 'import errno, os
try:
    for count in range(1000):
        os.open("one/w/file", os.O_RDONLY)
except OSError as error:
    assert error.errno == errno.ENFILE and count > 200
else:
    assert False
assert [open("two/w/file") for _ in range(20)][-1].read() == "text\n"'
    wait_for holds one/w/file text
    contains "$(cat one/.sbx/denials)" 'too many open files'
}

@test "a session whose requests are all held up does not hold up another" {
    mkdir src slow
    echo text >src/file
    policy <<<'mounts: {/slow: {source: ./slow}, /w: {source: ./src}}'
    mkdir remote one two
    rclone mount --config /dev/null --dir-cache-time 0 --attr-timeout 0 remote slow 3>&- &
    slow=$!
    wait_for mountpoint -q slow
    mount.fuse.sbxfs policy.yaml one -o session=one
    mount.fuse.sbxfs policy.yaml two -o session=two
    ls one/slow
    pid=$(daemon pid)
    kill -STOP "$slow"
    for i in {1..80}; do stat "one/slow/$i" &>/dev/null 3>&- & done
    has_many_threads() { (($(cat "/proc/$1"/task/*/comm | grep -c serve) > 8)); }
    wait_for has_many_threads "$pid"
    holds two/w/file text
    kill -CONT "$slow"
}

@test "a large directory lists each name once, in the source's order, also while it is emptied" {
    mkdir -p src/dir
    (cd src/dir && seq 3000 | xargs touch)
    mount_sessions
    equals "$(ls -U one/w/dir)" "$(ls -U src/dir)"
    python3 -Sc 'import os
for count, entry in enumerate(os.scandir("one/w/dir"), 1):
    os.unlink(entry.path)
    if count % 500 == 0:
        os.listdir("one/w/dir")
assert count == 3000'
    rmdir one/w/dir
}

@test "a directory that takes a removed one's inode number is not taken for it" {
    mount_sessions
    cd one/w
    for _ in {1..20}; do mkdir dir && rmdir dir; done
    mkdir dir && cd dir
    sbxfs sync
    echo text >file
    holds "$T/work/src/dir/file" text
}

@test "a path longer than PATH_MAX works, step by step" {
    mount_sessions
    python3 -Sc 'import os
os.chdir("one/w")
for _ in range(40):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
open("file", "w").write("text")
assert open("file").read() == "text"'
    equals "$(find src -type f -printf %d)" 41
}

@test "inode numbers are the source's, and differ between file systems" {
    mkdir -p src/{first,second}
    touch src/file
    mount -t tmpfs tmpfs src/first
    mount -t tmpfs tmpfs src/second
    touch src/{first,second}/file
    mount_sessions
    equals "$(stat -c %i one/w/file)" "$(stat -c %i src/file)"
    equals "$(stat -c %i one/w/{first,second}/file | sort -u | wc -l)" 2
}

@test "a mount point inside the source does not lead the daemon into itself" {
    mkdir -p src/mnt
    echo text >src/file
    mount.fuse.sbxfs src src/mnt
    equals "$(ls src/mnt)" file
    run -1 stat src/mnt/mnt
    equals "$(find src/mnt -type f)" src/mnt/file
}

@test "nested mounts and a mount of one file show where the policy puts them" {
    mkdir -p src/real inner mnt
    echo one >single
    touch src/real/file inner/file
    policy <<'YAML'
mounts:
  /w: {source: ./src, access: write}
  /w/real/inner: {source: ./inner}
  /w/made/up/single: {source: ./single, access: write}
YAML
    mount.fuse.sbxfs policy.yaml mnt
    equals "$(find mnt -type f | sort)" $'mnt/w/made/up/single\nmnt/w/real/file\nmnt/w/real/inner/file'
    echo two >>mnt/w/made/up/single
    holds single $'one\ntwo'
    echo saved >new && mv new single
    holds mnt/w/made/up/single saved
    run -1 mv mnt/w/real mnt/w/moved
    run -1 touch mnt/w/real/inner/new
    equals "$(ls src)" real
}

@test "a mount's size binds writes, holes and unlinked files, and removal gives it back" {
    mkdir mnt
    policy <<<'mounts: {/m: {type: memory, size: 1M, access: write}, /p: {type: private, size: 1M, access: write}}'
    mount.fuse.sbxfs policy.yaml mnt
    for dir in mnt/m mnt/p; do
        equals "$(df --output=size "$dir" | tail -n 1 | xargs)" 1024
        head -c 700K /dev/zero >"$dir/file"
        for command in "cp $dir/file $dir/more" "truncate -s 700K $dir/more" "fallocate -l 700K $dir/more"; do
            run -1 sh -c "$command"
            contains "$output" 'No space left'
        done
        setfattr -n user.small -v "$(printf %03000d 1)" "$dir/file"
        run -1 setfattr -n user.more -v "$(printf %03000d 1)" "$dir/file"
        exec {held}<"$dir/file"
        rm "$dir"/{file,more}
        run -1 truncate -s 700K "$dir/more"
        exec {held}<&-
        wait_for truncate -s 700K "$dir/more"
    done
    contains "$(cat mnt/.sbx/denials)" 'over quota: its limit is 1048576 bytes'
}

@test "killing the daemon under load loses no synced data, hangs nothing, and the next command recovers" {
    for round in 1 2 3; do
        mount_sessions
        load=()
        for writer in 1 2 3; do
            python3 -Sc 'import os, sys
for i in range(10**9):
    name = "%s-%d" % (sys.argv[1], i)
    with open("one/w/new" + sys.argv[1], "w") as file:
        file.write(name)
        file.flush()
        os.fsync(file.fileno())
    os.rename(file.name, "one/w/" + name)
    os.write(1, name.encode() + b"\n")
    os.path.exists("one/w/host")' "$round$writer" >>synced 2>/dev/null 3>&- &
            load+=($!)
        done
        bash -c 'while [[ ! -e stop ]]; do : >src/host; rm src/host; done' 3>&- &
        host=$!
        wait_for test -e "src/${round}3-20"
        kill -9 "$(daemon pid)"
        for writer in "${load[@]}"; do run ! wait "$writer"; done
        has_ended() { ! kill -0 "$1" 2>/dev/null; }
        for writer in "${load[@]}"; do wait_for has_ended "$writer"; done
        touch stop && wait "$host" && rm stop
        run -1 touch one/w/after
        sbxfs run -- true
    done
    # shellcheck disable=SC2016 # the session's shell expands these
    sbxfs run -C /w -- bash -c 'while read -r name; do [[ $(<"$name") == "$name" ]] || exit; done' <synced
    (($(wc -l <synced) >= 60))
}

@test "a full disk is an error, leaves the rules in force, and passes" {
    mkdir src mnt
    mount -t tmpfs -o size=256K tmpfs src
    echo secret >src/key
    policy <<<'{mounts: {/w: {source: ./src, access: write}}, rules: {deny: [key]}}'
    mount.fuse.sbxfs policy.yaml mnt
    run -1 dd if=/dev/zero of=mnt/w/big bs=64K count=8
    contains "$output" 'No space left on device'
    run -1 cat mnt/w/key
    rm mnt/w/big
    write_again() { echo text >mnt/w/file; }
    wait_for write_again
    holds src/file text
}

@test "a source that vanishes is an error that names it, and is served again once it is back" {
    mkdir src
    echo old >src/file
    mount_sessions
    holds one/w/file old
    rm -r src
    run -1 sbxfs sync
    contains "$output" /w
    run -125 sbxfs run -s one -- true
    contains "$output" "$PWD/src"
    run -1 cat one/w/file
    run -1 touch one/w/new
    mkdir src
    echo new >src/file
    sbxfs sync
    holds one/w/file new
    echo newer >src/file
    wait_for holds one/w/file newer
}

@test "the daemon keeps only the capabilities that it needs, and sleeps when nothing happens" {
    mount_sessions
    pid=$(daemon pid)
    equals "$(capsh --decode="$(awk '/^CapPrm/ { print $2 }' "/proc/$pid/status")" | cut -d= -f2)" \
        cap_chown,cap_dac_override,cap_dac_read_search,cap_fowner,cap_setgid,cap_setuid,cap_sys_admin
    needs_plain_build "ThreadSanitizer has a thread that wakes by itself"
    echo text >one/w/file
    switches() { cat "/proc/$pid"/task/*/status 2>/dev/null | grep ctxt_switches; }
    is_asleep() { local before && before=$(switches) && sleep 0.3 && [[ $(switches) == "$before" ]]; }
    wait_for is_asleep
}
