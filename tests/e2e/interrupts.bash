# Stopping an apply of session "s" between two of its steps.

# LeakSanitizer cannot work in a process that is traced.
interrupted() { ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 interrupt "$@"; }

# usage: kill_when CONDITION   Kills an apply at the first step at which that holds.
kill_when() {
    local step status
    for ((step = 1; ; step++)); do
        status=0
        interrupted $step "$1 && touch $T/hit; kill -9 \$PID" sbxfs apply s || status=$?
        equals $status 137
        [[ ! -e $T/hit ]] || break
        sbxfs sync 2>/dev/null
    done
}

# usage: disturb_when CONDITION ACTION   Runs an apply, and ACTION at the first step at which that holds.
disturb_when() {
    local step
    for ((step = 1; ; step++)); do
        run interrupted $step "if $1; then $2; else kill -9 \$PID; fi" sbxfs apply s
        ((status == 137)) || break
        sbxfs sync 2>/dev/null
    done
}
