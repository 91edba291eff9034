# What the host or another session changes must show, however much the kernel has cached.
load files

view() { (cd "$1" && find . -printf '%p %y %m %n %l\n' -type f -printf '%s %T@\n' | sort && grep -r . | sort); }
agrees() { [[ $(view "$1" 2>&1) == "$(view src)" ]]; }

fill() {
    mkdir -p src/{dir/sub,gone,again,swapped}
    for name in same longer removed renamed replaced mode dir/sub/file gone/file again/file; do
        echo "old $name" >"src/$name"
    done
    ln -s same src/link
}

# Caches names, missing names, listings, attributes, links and content.
warm() {
    view "$1" >/dev/null
    run -1 stat "$1"/{new,moved,dir/new,again/new}
}

change() (
    cd "$1" || exit
    touch -r same "$T/time"
    echo 'new same' 1<>same
    touch -r "$T/time" same
    echo more >>longer
    echo new | tee new >dir/new
    rm -r removed gone again
    mkdir again && echo new >again/new
    mv renamed moved
    echo new >saved && mv saved replaced
    mv dir/sub dir/moved
    chmod 600 mode
    ln -sfn mode link
    rmdir swapped && echo new >swapped
)

shows_by_name() {
    equals "$(cd "$1" && cat same new moved dir/new again/new link)" \
        $'new same\nnew\nold renamed\nnew\nnew\nold mode'
    for name in removed renamed gone again/file dir/sub; do [[ ! -e $1/$name ]]; done
}

check_all_show_after_sync() {
    warm one/w
    change "$1"
    sbxfs sync
    shows_by_name one/w
    equals "$(view one/w)" "$(view src)"
}

# bats test_tags=cached
@test "the host's edits, creations, renames and removals show by themselves" {
    fill
    mount_sessions
    warm one/w
    change src
    wait_for agrees one/w
    shows_by_name one/w
}

# bats test_tags=cached
@test "another session's changes show by themselves, with passthrough and without" {
    for SBXFS_NO_PASSTHROUGH in 0 1; do
        export SBXFS_NO_PASSTHROUGH
        fill
        mount_sessions
        warm one/w
        exec {held}>>two/w/longer
        change two/w
        wait_for agrees one/w
        echo 'while it is open' >&"$held"
        wait_for agrees one/w
        exec {held}>&-
        ! is_cached || break
        umount one two && sbxfs stop && rm -r src
    done
}

# bats test_tags=cached
@test "every change shows after sync" {
    fill
    mount_sessions
    check_all_show_after_sync src
}

# bats test_tags=cached
@test "every change shows to a command that is started afterwards" {
    fill
    mount_sessions
    script="$(declare -f view); view /w; cd /w; ls new moved dir/new 2>&1"
    sbxfs run -s one -- bash -c "$script" || true
    change src
    expected=$(view src && cd src && ls new moved dir/new)
    equals "$(sbxfs run -s one -- bash -c "$script")" "$expected"
    for i in {1..10}; do
        echo "$i" >src/same
        equals "$(sbxfs ctl '{"op":"exec","session":"one","argv":["cat","/w/same"]}' | jq -r .result.stdout)" "$i"
    done
}

# bats test_tags=cached
@test "an unchanged tree is walked again without a lookup or a read" {
    mkdir -p src/dir
    for i in {1..200}; do echo "$i" >"src/dir/$i"; done
    mount_sessions
    for _ in 1 2 3; do view one/w >/dev/null; done
    before=$(daemon requests)
    find one/w -printf '%s\n' >/dev/null
    (($(daemon requests) - before < 20))
}

# bats test_tags=cached
@test "changes show after the watch queue has overflowed" {
    fill
    mkdir src/noise
    mount_sessions
    warm one/w
    pid=$(daemon pid)
    kill -STOP "$pid"
    python3 -Sc '
import os
files = [os.open("src/noise/%d" % i, os.O_WRONLY | os.O_CREAT) for i in (0, 1)]
for i in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 2):
    os.pwrite(files[i % 2], b"x", 0)'
    change src
    kill -CONT "$pid"
    sbxfs sync
    (($(daemon overflows) > 0))
    shows_by_name one/w
    equals "$(view one/w)" "$(view src)"
}

# bats test_tags=cached
@test "changes show when watches have run out" {
    fill
    SBXFS_MAX_WATCHES=0 mount_sessions
    check_all_show_after_sync src
    (($(daemon unwatched) > 0))
}

@test "with cache: none a change shows at once" {
    fill
    mount_sessions 'cache: none'
    warm one/w
    change src
    shows_by_name one/w
    equals "$(view one/w)" "$(view src)"
}

# bats test_tags=cached
@test "a reader that keeps a file open sees it rewritten and lengthened" {
    mkdir src
    echo old >src/file
    mount_sessions
    exec {file}<one/w/file
    read_at_start() { python3 -Sc "import os; print(os.pread($file, 99, 0).decode().split())"; }
    equals "$(read_at_start)" "['old']"
    echo 'new and longer' 1<>src/file
    sbxfs sync
    equals "$(read_at_start)" "['new', 'and', 'longer']"
    echo other >src/other
    mv src/other src/file
    sbxfs sync
    equals "$(read_at_start) $(cat one/w/file)" "['new', 'and', 'longer'] other"
}

# bats test_tags=cached
@test "a write through a link that lies outside the source shows" {
    mkdir src
    echo old >outside
    ln outside src/file
    mount_sessions
    holds one/w/file old
    echo longer >outside
    sbxfs sync
    equals "$(stat -c %s one/w/file) $(cat one/w/file)" '7 longer'
}

# bats test_tags=cached
@test "a write through a mapping shows to the next open once the host has closed the file" {
    mkdir src
    echo old >src/file
    mount_sessions
    holds one/w/file old
    python3 -Sc 'import mmap, os; mmap.mmap(os.open("src/file", os.O_RDWR), 0)[:3] = b"new"'
    sbxfs sync
    holds one/w/file new
}

# bats test_tags=cached
@test "a process goes on in a directory that the host renames" {
    mkdir -p src/before
    echo text >src/before/file
    mount_sessions
    cd one/w/before
    ls
    mv "$T/work/src/before" "$T/work/src/after"
    sbxfs sync
    echo more >>file
    ! is_cached || sbxfs apply one
    holds "$T/work/src/after/file" $'text\nmore'
}

@test "appends by two sessions and the host lose nothing" {
    for SBXFS_NO_PASSTHROUGH in 0 1; do
        export SBXFS_NO_PASSTHROUGH
        mount_sessions
        writers=()
        for dir in src one/w two/w; do
            bash -c 'for i in {1..200}; do echo "$0 $i" >>"$0/log"; done' "$dir" &
            writers+=($!)
        done
        for writer in "${writers[@]}"; do wait "$writer"; done
        equals "$(sort -u src/log | wc -l)" 600
        umount one two && sbxfs stop && rm -r src
    done
}

# bats test_tags=cached
@test "two mounts of one draft show each other's changes" {
    fill
    mkdir one two
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    if is_cached; then
        link_cached_view one /w -s work
    else
        mount.fuse.sbxfs policy.yaml one -o session=work,draft
    fi
    warm one/w
    mount.fuse.sbxfs policy.yaml two -o session=work
    warm one/w
    change two/w
    sbxfs sync
    shows_by_name one/w
    equals "$(view one/w)" "$(view two/w)"
    holds src/same 'old same'
}

@test "a draft shows the host's changes to what it has not changed" {
    fill
    mkdir one
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    mount.fuse.sbxfs policy.yaml one -o session=work,draft
    check_all_show_after_sync src
}

@test "a source on another FUSE file system works, and its changes show after sync" {
    mkdir remote src
    rclone mount --config /dev/null --cache-dir "$T/cache" --vfs-cache-mode writes --vfs-write-back 0 \
        --dir-cache-time 0 --attr-timeout 0 remote src 3>&- &
    wait_for mountpoint -q src
    echo old >remote/file
    mount_sessions
    holds one/w/file old
    [[ ! -e one/w/new ]]
    mkdir one/w/dir
    echo made >one/w/dir/made
    wait_for holds remote/dir/made made
    mv one/w/dir/made one/w/dir/moved
    echo changed | tee remote/new >remote/file
    sbxfs sync
    equals "$(cat one/w/file one/w/new two/w/dir/moved)" $'changed\nchanged\nmade'
    rm -r one/w/dir
    equals "$(ls remote)" $'file\nnew'
}

# bats test_tags=cached
@test "a source on overlayfs works without passthrough" {
    mkdir lower upper scratch src
    echo old >lower/file
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch overlay src
    mount_sessions
    holds one/w/file old
    echo more >>one/w/file
    ! is_cached || sbxfs apply one
    sbxfs sync
    equals "$(cat upper/file two/w/file)" $'old\nmore\nold\nmore'
}

@test "on a source that folds case, so do the rules" {
    mkdir remote src mnt
    echo secret >remote/key
    echo open >remote/file
    rclone mount --config /dev/null --vfs-case-insensitive remote src 3>&- &
    wait_for mountpoint -q src
    policy <<<'{mounts: {/w: {source: ./src}}, rules: {deny: [key]}}'
    mount.fuse.sbxfs policy.yaml mnt
    holds mnt/w/FILE open
    run -1 cat mnt/w/KEY
    contains "$output" 'Permission denied'
}

@test "a directory that the host makes anew is not taken to lack what the old one lacked" {
    mkdir -p src/dir one two
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    mount.fuse.sbxfs policy.yaml one -o session=one,draft
    mount.fuse.sbxfs policy.yaml two -o session=two
    for i in {1..10}; do
        [[ ! -e one/w/dir/$i && ! -e two/w/dir/$i ]]
        rm -r src/dir
        ((i % 2)) || sbxfs sync
        mkdir src/dir
        : >"src/dir/$i"
        sbxfs sync
        [[ -e one/w/dir/$i && -e two/w/dir/$i ]]
    done
}

@test "a new directory that gets a removed one's inode number does not go stale" {
    mount_sessions
    python3 "$BATS_TEST_DIRNAME/remake_tree.py" 100 one/w one/w
    python3 "$BATS_TEST_DIRNAME/remake_tree.py" 400 one/w src
    sbxfs sync
    equals "$(ls -d one/w/{0..3}-{0..399} 2>/dev/null)" ""
}

# bats test_tags=cached
@test "a directory's old name goes when an earlier report has already found it under its new one" {
    mkdir -p src/{first,second}
    mount_sessions
    ls one/w/second
    pid=$(daemon pid)
    kill -STOP "$pid"
    mv src/first src/taken
    mv src/taken src/aside
    mv src/second src/taken
    kill -CONT "$pid"
    sbxfs sync
    [[ ! -e one/w/second && -d one/w/taken ]]
}

@test "the rules fold case in a draft's directory that shows two of the host's" {
    mkdir -p remote/dir src/folding mnt
    echo secret >remote/dir/key
    echo open >remote/dir/file
    rclone mount --config /dev/null --vfs-case-insensitive remote src/folding 3>&- &
    wait_for mountpoint -q src/folding
    policy <<<'{mounts: {/w: {source: ./src, access: write}}, rules: {deny: [key]}}'
    mount.fuse.sbxfs policy.yaml mnt -o session=s,draft
    mv mnt/w/folding/dir mnt/w/moved
    umount mnt
    mkdir src/moved
    mount.fuse.sbxfs policy.yaml mnt -o session=s,draft
    holds mnt/w/moved/FILE open
    run -1 cat mnt/w/moved/KEY
    contains "$output" 'Permission denied'
}

@test "a directory that cannot be asked whether it folds case is taken to" {
    mount --mkdir -t tmpfs tmpfs src
    mkdir src/{open,shut} mnt
    echo other | tee src/{open,shut}/KEY >src/shut/file
    chmod 100 src/shut
    policy <<<'{mounts: {/w: {source: ./src}}, rules: {deny: [key]}}'
    give_to_user
    as_user mount.fuse.sbxfs policy.yaml mnt
    as_user cat mnt/w/open/KEY mnt/w/shut/file
    run -1 as_user cat mnt/w/shut/KEY
}

# Each name of a directory with the offset that follows it.
offsets() {
    python3 - "$1" <<'PYTHON'
import ctypes, os, struct, sys
block = ctypes.create_string_buffer(1 << 20)
fd = os.open(sys.argv[1], os.O_RDONLY)
while (size := ctypes.CDLL(None).getdents64(fd, block, len(block))) > 0:
    data = block.raw[:size]
    while data:
        offset, length = struct.unpack_from("qH", data, 8)
        print(data[19:length].split(b"\0")[0].decode(), offset)
        data = data[length:]
PYTHON
}

@test "directory offsets, which ext4 makes from names, say nothing of hidden ones" {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 16M image
    mkfs.ext4 -q image
    mount --mkdir -o loop image src
    mkdir src/{with,without} mnt
    touch src/{with,without}/file{1..20} src/with/key{1..40}
    policy <<<'{mounts: {/w: {source: ./src}}, rules: {hide: [key*]}}'
    mount.fuse.sbxfs policy.yaml mnt
    equals "$(offsets mnt/w/with | grep -c file)" 20
    equals "$(offsets mnt/w/with)" "$(offsets mnt/w/without)"
}

@test "nor does a name whose offset in a draft collides with a hidden one's" {
    # The two names have one hash. Each order of making them is tried, since tmpfs lists by that.
    mount --mkdir -t tmpfs tmpfs src
    mkdir src/{before,after,without} mnt
    touch src/before/key34640 src/{before,after,without}/file46675 src/after/key34640
    policy <<<'{mounts: {/w: {source: ./src}}, rules: {hide: [key*]}}'
    mount.fuse.sbxfs policy.yaml mnt -o session=s,draft
    contains "$(offsets mnt/w/without)" file46675
    equals "$(offsets mnt/w/before)" "$(offsets mnt/w/without)"
    equals "$(offsets mnt/w/after)" "$(offsets mnt/w/without)"
}
