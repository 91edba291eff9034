# Serving a caller on its own processor, and the idle threads that write the replies there.
load files

# Makes a source and a policy, and sets `first` and `second` to two processors.
prepare() {
    read -r first second _ < <(python3 -Sc 'import os; print(*sorted(os.sched_getaffinity(0)))')
    [[ $second ]] || skip "this machine has only one processor"
    mkdir -p src one plain
    echo text >src/file
    policy <<<'mounts: {/w: {source: ./src, access: write}}'
}

# Also mounts it at one/w, from a new daemon whose process id is `pid`.
# usage: start [COMMAND-PREFIX...]
start() {
    prepare
    "$@" mount.fuse.sbxfs policy.yaml one
    pid=$(daemon pid)
}

# Prints "ID POLICY PROCESSORS" for each of the daemon's threads with that name.
threads() {
    python3 -Sc 'import os, sys
pid, name = sys.argv[1:]
names = {os.SCHED_OTHER: "other", os.SCHED_BATCH: "batch", os.SCHED_IDLE: "idle"}
for id in map(int, os.listdir(f"/proc/{pid}/task")):
    try:
        if open(f"/proc/{pid}/task/{id}/comm").read() == name + "\n":
            print(id, names[os.sched_getscheduler(id)], *sorted(os.sched_getaffinity(id)))
    except OSError:
        pass' "$pid" "$1"
}

has_thread() { threads "$1" | grep -q " $2\$"; }

# Opens a file COUNT times, and checks what it reads.
# usage: reads COUNT FILE [COMMAND-PREFIX...]
reads() {
    "${@:3}" python3 -Sc 'import sys
for _ in range(int(sys.argv[1])):
    with open(sys.argv[2]) as file:
        assert file.read() == "text\n"' "$1" "$2"
}

# Traces threads of the daemon into `trace`, until end_trace.
begin_trace() {
    strace -o trace "$@" 2>attached 3>&- &
    tracer=$!
    wait_for grep -qs attached attached
}

end_trace() {
    kill "$tracer"
    wait "$tracer" || true
    rm attached
}

@test "a thread joins a busy caller on its processor, moves with it, and leaves when it is done" {
    start
    python3 -Sc 'import os
while True:
    os.close(os.open("one/w/file", os.O_RDONLY))' 3>&- &
    caller=$!
    for processor in "$first" "$second"; do
        taskset -pc "$processor" "$caller"
        wait_for has_thread serve "batch $processor"
    done
    kill "$caller"
    settings() { threads "$1" | cut -d' ' -f2- | sort -u; }
    is_unpinned() { [[ $(settings serve) == "$(settings monitor)" ]]; }
    wait_for is_unpinned
}

@test "with SBXFS_SAME_CPU=never, or for a caller outside the daemon's processors, no thread moves" {
    count_moves() {
        begin_trace -f -p "$pid" -e trace=sched_setaffinity,sched_setscheduler,sched_setattr
        reads 1000 one/w/file taskset -c "$second"
        end_trace
        moves=$(grep -c sched_set trace || true)
        umount one
        sbxfs stop
    }
    start env SBXFS_SAME_CPU=always
    count_moves
    ((moves > 0))
    start env SBXFS_SAME_CPU=never
    count_moves
    equals "$moves" 0
    start env SBXFS_SAME_CPU=always taskset -c "$first"
    count_moves
    equals "$moves" 0
}

@test "files behave the same when an idle thread writes the replies" {
    start env SBXFS_SAME_CPU=always SBXFS_NO_PASSTHROUGH=1
    reads 20 one/w/file taskset -c "$first"
    wait_for has_thread reply "idle $first"
    rm one/w/file
    random-ops -s 1 -n 100 plain one/w
    # The writer has had a descriptor of the connection, which must not outlast the mount.
    umount one
    has_no_device() { ! readlink "/proc/$pid"/fd/* | grep -q /dev/fuse; }
    wait_for has_no_device
}

@test "an ordinary user's daemon has idle threads write replies too" {
    prepare
    give_to_user
    reads 20 /w/file as_user env SBXFS_SAME_CPU=always sbxfs run -q -- taskset -c "$first"
    pid=$(as_user sbxfs status --json | jq .daemon.pid)
    wait_for has_thread reply "idle $first"
    as_user sbxfs stop
}

@test "requests are answered while the idle thread cannot run, before or after it takes a reply" {
    start env SBXFS_SAME_CPU=always
    reads 20 one/w/file taskset -c "$first"
    wait_for has_thread reply "idle $first"
    writer=$(threads reply | awk -v wanted="$first" '$3 == wanted { print $1 }')
    is_held() { reads 20 one/w/file timeout 20 taskset -c "$first" && grep -q "^$1(" trace; }
    for call in sched_yield write; do
        begin_trace -p "$writer" -e "trace=$call" -e "inject=$call:delay_enter=1000s"
        wait_for is_held "$call"
        reads 20 one/w/file timeout 20 taskset -c "$first"
        echo "$call" >one/w/new
        holds src/new "$call"
        contains "$(grep State "/proc/$pid/task/$writer/status")" 'tracing stop'
        end_trace
    done
    # The reply that it has held comes far too late now, and does no harm.
    reads 20 one/w/file taskset -c "$first"
}

@test "files are served where the scheduling calls are refused, or a caller cannot be located" {
    for call in sched_setaffinity sched_setscheduler sched_setattr pread64; do
        start env SBXFS_SAME_CPU=always
        only=()
        python3 -Sc 'import os
while not os.path.exists("stop"):
    os.statvfs("one/w") if os.path.exists("go") else os.sched_yield()' 3>&- &
        caller=$!
        [[ $call != pread64 ]] || only=(-P "/proc/$caller/task/$caller/stat")
        begin_trace -f -p "$pid" "${only[@]}" -e "trace=$call" -e "inject=$call:error=EPERM"
        touch go
        wait_for grep -q INJECTED trace
        reads 20 one/w/file
        touch stop
        wait "$caller"
        end_trace
        rm go stop
        umount one
        sbxfs stop
    done
}
