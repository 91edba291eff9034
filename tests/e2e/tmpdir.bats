# The life of a run's temporary directory.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

@test "every run has its own temporary directory, short enough for a Unix socket" {
    SBXFS_STATE_DIR=$T/$(printf 'long%.0s' {1..50})
    start_inside 'touch /tmp/first; sleep 9020'
    wait_for is_running 'sleep 9020'
    inside 'test ! -e /tmp/first
        perl -MIO::Socket::UNIX -e "IO::Socket::UNIX->new(Local => shift, Listen => 1) or die" "$TMPDIR/s"
        test -S /tmp/s'
}

@test "the temporary directory is gone after success, failure, a signal and a timeout" {
    for ending in '0 true' '3 exit 3' '137 kill -9 $$' '124 sleep 9021'; do
        run "-${ending%% *}" inside --timeout "$([[ $ending == 124* ]] && echo 300ms || echo 0)" \
            "touch /tmp/file; ${ending#* }"
        has_temporary_dirs 0
    done
    start_inside 'sleep 9021'
    wait_for is_running 'sleep 9021'
    has_temporary_dirs 1
    kill "$job"
    ends_with 143 "$job"
    has_temporary_dirs 0
}

@test "the cache lasts, and the run's own variables override inherited ones" {
    export TMPDIR=$T TMP=$T XDG_RUNTIME_DIR=$T XDG_CACHE_HOME=$T
    equals "$(inside --env TMPDIR --env TMP --env XDG_RUNTIME_DIR '
        touch "$XDG_CACHE_HOME/kept" "$XDG_RUNTIME_DIR/lost"
        echo "$TMPDIR $TMP $XDG_RUNTIME_DIR $(stat -c %a "$XDG_RUNTIME_DIR") $XDG_CACHE_HOME"')" \
        "/tmp /tmp /tmp/.runtime 700 $HOME/.cache"
    inside 'test -e "$XDG_CACHE_HOME/kept"; test ! -e "$XDG_RUNTIME_DIR/lost"'
}

# The counter is that of this file's own process namespace.
reuse_pid() {
    echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
    sleep 60 3>&- &
    (($! == $1))
}

@test "a later run removes an abandoned directory and keeps a live one, whoever has the process ids" {
    start_inside 'touch /tmp/live; sleep 9022'
    wait_for is_running 'sleep 9022'
    start_inside 'touch /tmp/abandoned; sleep 9023'
    wait_for is_running 'sleep 9023'
    supervisor=$(pgrep -P "$job" sbxfs-sandbox)
    kill -STOP "$job" "$supervisor"
    kill -9 "$job" "$supervisor"
    wait_for is_gone 'sleep 9023'
    has_temporary_dirs 2
    wait_for reuse_pid "$job"
    wait_for reuse_pid "$supervisor"
    sbxfs run true
    equals "$(find "$SBXFS_STATE_DIR"/*/tmp -type f -printf %f)" live
}

@test "with --keep-children the directory stays until the last child is gone" {
    run -5 inside --keep-children '(sleep 9025 || cat /tmp/file >seen) >/dev/null 2>&1 &
        echo kept >/tmp/file; exit 5'
    wait_for is_running 'sleep 9025'
    sbxfs run true
    has_temporary_dirs 1
    kill "$(pgrep -xf 'sleep 9025')"
    wait_for has_temporary_dirs 0
    equals "$(cat seen)" kept
}

@test "if only the caller is killed, a kept command goes on with its directory and its output" {
    start_inside --keep-children 'echo kept >/tmp/file; sleep 9026 || cat /tmp/file' >"$T/log"
    wait_for is_running 'sleep 9026'
    kill -9 "$job"
    ends_with 137 "$job"
    sbxfs run true
    has_temporary_dirs 1
    kill "$(pgrep -xf 'sleep 9026')"
    wait_for has_temporary_dirs 0
    wait_for grep -qx kept "$T/log"
}

@test "clean-up copes with unreadable directories and deep trees, and follows no symlink" {
    mkdir "$T/outside"
    touch "$T/outside/file"
    give_to_user
    ulimit -n 128
    as_user sbxfs run sh -ec "cd /tmp
        mkdir -p closed/inner; touch closed/inner/file; ln -s $T/outside closed/link
        perl -e 'mkdir \"d\" x 50 and chdir \"d\" x 50 or die for 1 .. 150'
        chmod 0 closed/inner closed /tmp"
    has_temporary_dirs 0
    [[ -e $T/outside/file ]]
}
