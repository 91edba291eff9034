# Serving a caller on its own processor.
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
names = {os.SCHED_OTHER: "other", os.SCHED_BATCH: "batch"}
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

# Starts a program, as `caller`, that makes requests without pause.
# usage: start_caller [COMMAND-PREFIX...]
start_caller() {
    "$@" python3 -Sc 'import os
while True:
    os.statvfs("one/w")' 3>&- &
    caller=$!
}

@test "on a busy machine a thread joins a caller on its processor, moves with it, and leaves with it" {
    start taskset -c "$(prepare && echo "$first,$second")"
    for _ in 1 2; do
        nice sh -c 'while [ ! -e stop ]; do :; done' 3>&- &
    done
    start_caller
    for processor in "$first" "$second"; do
        taskset -pc "$processor" "$caller"
        wait_for has_thread serve "batch $processor"
    done
    touch stop
    kill "$caller"
    settings() { threads "$1" | cut -d' ' -f2- | sort -u; }
    is_unpinned() { [[ $(settings serve) == "$(settings monitor)" ]]; }
    wait_for is_unpinned
}

@test "with SBXFS_SAME_CPU=never, or for a caller outside the daemon's processors, no thread moves" {
    count_moves() {
        begin_trace -f -p "$pid" -e trace=sched_setaffinity,sched_setscheduler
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

@test "an ordinary user's daemon joins a caller too" {
    prepare
    give_to_user
    as_user env SBXFS_SAME_CPU=always sbxfs run -q -- true
    pid=$(as_user sbxfs status --json | jq .daemon.pid)
    as_user sbxfs run -q -- taskset -c "$first" python3 -Sc 'import os
while not os.path.exists("/w/stop"):
    os.statvfs("/w")' 3>&- &
    wait_for has_thread serve "batch $first"
    touch src/stop
    wait $!
    as_user sbxfs stop
}

@test "requests are answered while a pinned thread cannot run" {
    start env SBXFS_SAME_CPU=always
    start_caller taskset -c "$first"
    is_held() {
        held=$(threads serve | awk '$2 == "batch" { print $1 }')
        [[ $held ]] || return
        begin_trace -p "$held" -e trace=poll -e inject=poll:delay_enter=1000s
        wait_for grep -q '^poll(' trace
        threads serve | grep -q "^$held batch" || { end_trace && false; }
    }
    wait_for is_held
    reads 200 one/w/file timeout 20 taskset -c "$second"
    contains "$(grep State "/proc/$pid/task/$held/status")" 'tracing stop'
    end_trace
    kill "$caller"
}

@test "files are served where the scheduling calls are refused, or a caller cannot be located" {
    for call in sched_setaffinity sched_setscheduler read; do
        start env SBXFS_SAME_CPU=always
        only=()
        python3 -Sc 'import os
while not os.path.exists("stop"):
    os.statvfs("one/w") if os.path.exists("go") else os.sched_yield()' 3>&- &
        caller=$!
        [[ $call != read ]] || only=(-P "/proc/$caller/task/$caller/stat")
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
