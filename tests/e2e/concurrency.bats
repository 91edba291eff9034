# Many processes use the same few names at once. scripts/races runs this under ThreadSanitizer.
load files

# usage: contend DIRECTORY...   Two processes work in each, while sessions and rules change.
contend() {
    local directory worker seed=0 workers=()
    for directory in "$@" "$@"; do
        python3 -SB "$BATS_TEST_DIRNAME/contend.py" "$directory" $((seed += 1)) 3>&- &
        workers+=($!)
    done
    while kill -0 "${workers[0]}" 2>/dev/null; do
        echo "# changed" >>policy.yaml
        sbxfs reload
        sbxfs run -q -- true
        sbxfs status >/dev/null
    done
    for worker in "${workers[@]}"; do wait "$worker"; done
    sbxfs sync
}

listing() { (cd "$1" && find . \( -type f -printf '%p %m %s\n' -o -printf '%p %y\n' \) | sort); }

same_trees() {
    (($(listing "$1" | wc -l) > 3))
    equals "$(listing "$1")" "$(listing "$2")"
    diff -r --no-dereference "$1" "$2"
}

@test "after two sessions and the host contend for the same names, all three see the same tree" {
    mount_sessions
    contend one/w two/w src
    same_trees one/w src
    same_trees two/w src
}

@test "the same holds with checked I/O" {
    mount_sessions 'io: checked'
    contend one/w two/w src
    same_trees one/w src
    same_trees two/w src
}

@test "after contention in two mounts of a draft, both show what a new daemon reads from disk" {
    mkdir -p src/{a,b}/{a,b} one two
    echo host | tee src/{,a/,b/}{c,d} >/dev/null
    cp -a src before
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
    mount.fuse.sbxfs policy.yaml one -o session=draft,draft
    mount.fuse.sbxfs policy.yaml two -o session=draft
    contend one/w two/w
    same_trees one/w two/w
    cp -a one/w shown
    umount one two
    sbxfs stop
    mount.fuse.sbxfs policy.yaml one -o session=draft
    same_trees one/w shown
    same_trees src before
}

@test "a reload judges an open file by its last path once the host has moved its directory away" {
    mount_sessions 'io: checked'
    mkdir src/dir
    sbxfs sync
    exec 7>>one/w/dir/file
    mv src/dir moved
    sbxfs sync
    echo "# changed" >>policy.yaml
    sbxfs reload
    echo allowed >&7

    echo 'rules: {read-only: [file]}' >>policy.yaml
    sbxfs reload
    run ! bash -c 'echo refused >&7'
    exec 7>&-
    equals "$(cat moved/file)" allowed
}

@test "a new directory that the host replaces with a file at once gives no I/O error" {
    mount_sessions
    python3 -S - <<'PYTHON'
import contextlib, ctypes, os, signal
AT_FDCWD, RENAME_EXCHANGE, COUNT = -100, 2, 1000
exchange = ctypes.CDLL(None).renameat2
for number in range(COUNT):
    os.mknod(f"src/file{number}")
if not (host := os.fork()):
    for number in range(COUNT):
        names = b"src/file%d" % number, b"src/%d" % number
        while exchange(AT_FDCWD, names[0], AT_FDCWD, names[1], RENAME_EXCHANGE):
            pass
    os._exit(0)
try:
    for number in range(COUNT):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"one/w/{number}")
    os.waitid(os.P_PID, host, os.WEXITED | os.WNOWAIT)
finally:
    os.kill(host, signal.SIGKILL)
PYTHON
    equals "$(find src -name 'file*' -type d | wc -l)" 1000
}
