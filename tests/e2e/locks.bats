# Locks hold between two sessions and the host.
load files

# usage: hold KIND FILE   Locks it in the background, until release.
hold() {
    rm -f held
    python3 -Sc 'import fcntl, sys, time
file = open(sys.argv[2], "a+")
getattr(fcntl, sys.argv[1])(file, fcntl.LOCK_EX)
open("held", "w")
time.sleep(600)' "$@" 3>&- &
    holder=$!
    wait_for test -e held
}

release() {
    kill "$holder"
    wait "$holder" || true
}

# usage: take KIND FILE [LOCK_NB]
take() {
    python3 -Sc 'import fcntl, sys
getattr(fcntl, sys.argv[1])(open(sys.argv[2], "a+"), fcntl.LOCK_EX | (fcntl.LOCK_NB if sys.argv[3:] else 0))' "$@"
}

is_waiting() { grep -q request_wait_answer "/proc/$1/wchan" && [[ -e asking ]]; }

start_waiter() {
    rm -f asking
    python3 -Sc 'import fcntl, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
file = open(sys.argv[2], "a+")
open("asking", "w")
getattr(fcntl, sys.argv[1])(file, fcntl.LOCK_EX)
file.seek(0)
print(file.read(), end="")' "$@" >seen 3>&- &
    waiter=$!
    wait_for is_waiting "$waiter"
}

@test "flock and fcntl locks hold between two sessions, the host and processes of one session" {
    mount_sessions
    for kind in flock lockf; do
        for first in src one/w; do
            hold "$kind" "$first/file"
            for second in src one/w two/w; do
                run -1 take "$kind" "$second/file" LOCK_NB
                contains "$output" BlockingIOError
            done
            take "$kind" two/w/other LOCK_NB
            release
            take "$kind" two/w/file
        done
    done
}

@test "a waiter gets the lock when the host lets go, and reads what was written under it" {
    SBXFS_NO_PASSTHROUGH=1 mount_sessions
    for kind in flock lockf; do
        echo old >src/file
        hold "$kind" src/file
        start_waiter "$kind" one/w/file
        holds one/w/file old
        echo new 1<>src/file
        release
        wait "$waiter"
        holds seen new
    done
}

@test "a signal ends the wait for a lock" {
    mount_sessions
    for kind in flock lockf; do
        hold "$kind" two/w/file
        start_waiter "$kind" one/w/file
        kill -USR1 "$waiter"
        wait "$waiter" || status=$?
        equals "$status" 7
        release
    done
}

@test "ranges are locked apart, and closing any descriptor ends a process's locks" {
    mount_sessions
    python3 -Sc 'import fcntl, os
def is_free(start):
    if os.fork() == 0:
        try:
            fcntl.lockf(open("two/w/file", "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB, 10, start)
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0
file = open("one/w/file", "w+")
fcntl.lockf(file, fcntl.LOCK_EX, 10, 0)
assert not is_free(5) and is_free(10)
open("one/w/file").close()
assert is_free(5)'
}

# usage: count_in_parallel DIRECTORY...   Each adds 60 to one counter, a transaction at a time.
count_in_parallel() {
    local writers=() dir
    for dir; do
        python3 -c 'import sqlite3, sys
db = sqlite3.connect(sys.argv[1] + "/db", timeout=120, isolation_level=None)
db.execute("PRAGMA synchronous=OFF")
for _ in range(60):
    db.execute("BEGIN IMMEDIATE")
    (last,) = db.execute("SELECT max(n) FROM counts").fetchone()
    db.execute("INSERT INTO counts VALUES (?, randomblob(500))", (last + 1,))
    db.execute("COMMIT")' "$dir" &
        writers+=($!)
    done
    for writer in "${writers[@]}"; do wait "$writer"; done
    equals "$(sqlite3 src/db 'SELECT count(*), max(n) FROM counts; PRAGMA integrity_check')" \
        "$((60 * $# + 1))|$((60 * $#))"$'\nok'
}

make_database() {
    sqlite3 src/db "PRAGMA journal_mode=$1; CREATE TABLE counts (n, filler); INSERT INTO counts VALUES (0, 0)"
}

@test "SQLite writers in two sessions and the host lose nothing with a rollback journal" {
    for SBXFS_NO_PASSTHROUGH in 0 1; do
        export SBXFS_NO_PASSTHROUGH
        mount_sessions
        make_database DELETE
        count_in_parallel src one/w two/w
        umount one two && sbxfs stop && rm -r src
    done
}

@test "with passthrough, SQLite writers in two sessions and the host lose nothing in WAL mode" {
    mount_sessions
    needs_passthrough
    make_database WAL
    count_in_parallel src one/w two/w
}

@test "without passthrough, the processes of one session share a database in WAL mode" {
    SBXFS_NO_PASSTHROUGH=1 mount_sessions
    make_database WAL
    count_in_parallel one/w one/w one/w
}

@test "without passthrough, a second user of a database in WAL mode is refused and told why" {
    SBXFS_NO_PASSTHROUGH=1 mount_sessions
    make_database WAL
    # SQLite tries again for ten seconds before it gives up, so this asks as it does.
    is_admitted() { python3 -Sc 'import fcntl, sys; fcntl.lockf(open(sys.argv[1] + "/db-shm", "r+"), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 128)' "$1"; }
    for first in src one/w; do
        coproc FIRST { sqlite3 "$first/db" 3>&-; }
        echo 'INSERT INTO counts VALUES (1, 0); SELECT 1;' >&"${FIRST[1]}"
        read -r -u "${FIRST[0]}"
        sbxfs sync
        is_admitted "$first"
        run -1 is_admitted two/w
        [[ $first == src ]] || run -1 is_admitted src
        pid=$FIRST_PID
        echo .quit >&"${FIRST[1]}"
        wait "$pid"
    done
    contains "$(cat two/.sbx/denials)" 'journal_mode=DELETE'
    equals "$(sqlite3 two/w/db 'SELECT count(*) FROM counts')" 3
}
