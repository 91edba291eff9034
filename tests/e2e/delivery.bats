# A job that works against the export or the delivery of its files. For the races, strace suspends
# the process that delivers at a chosen system call, so that the job wins every time.
load boxes

# usage: pause_after SYSCALL [STRACE-OPTION]...   The sidecar stops after its next such call.
pause_after() {
    strace -f -p "$(sidecar_pid)" -o "$T/trace" -e "trace=$1" -e "inject=$1:signal=STOP:when=1" \
        "${@:2}" 2>"$T/tracer" 3>&- &
    tracer=$!
    wait_for grep -qs attached "$T/tracer"
}

is_paused() { grep -qs 'stopped by SIGSTOP' "$T/trace"; }

resume() {
    kill "$tracer"
    wait "$tracer" || true
    kill -CONT "$(sidecar_pid)"
}

start_taking() {
    request artifact.take "\"run\":\"r\",\"to\":\"$T/taken\"" | sbxfs ctl >"$T/reply" 3>&- &
    taker=$!
    wait_for is_paused
}

@test "a directory that is swapped for one that a delivery has made keeps its mode and content" {
    enter_run default
    mkdir -m 777 "$T/taken"
    mkdir -m 700 "$T/taken/private"
    echo classified >"$T/taken/private/key"
    mkdir "$OUT/new" && echo theirs >"$OUT/new/f"
    export_run
    pause_after mkdirat -P "$T/taken"
    start_taking
    as_user sh -c 'cd "$T/taken" && rmdir new && mv private new'
    resume
    wait "$taker"
    run -1 as_user cat "$T/taken/new/key"
    equals "$(listing "$T/taken/new") $(as_user cat "$T/taken/new-2/f")" "key theirs"
}

@test "a file that is removed, linked or replaced during its delivery does not count as delivered" {
    enter_run default
    for meddling in 'rm "$part"' 'ln "$part" "$T/link"' 'ln -sf /etc/passwd "$part"'; do
        rm -rf "$T"/{taken,trace,tracer}
        echo "$meddling" >"$OUT/f"
        part=$T/taken/.sbxfs-$(export_run | jq -r '.items[0].id').part
        pause_after fsync -P "$part"
        start_taking
        eval "$meddling"
        resume
        wait "$taker" || take_run
        equals "$(ls -A "$T/taken") $(<"$T/taken/f")" "f $meddling"
    done
}

@test "a symlink that appears on the way to --out makes no directory elsewhere" {
    mkdir a/dir "$T/outside"
    # Under a tracer the leak check cannot run.
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -o "$T/trace" -P "$PWD/a/dir/new" \
        -e inject=%stat,%lstat,%fstat:signal=STOP:when=1 \
        sbxfs run --out a/dir/new -- touch /a/ran 2>"$T/stderr" 3>&- &
    tracer=$!
    wait_for is_paused
    sbxfs run -- sh -c "rmdir /a/dir && ln -s '$T/outside' /a/dir"
    kill -CONT "$(pgrep -xP "$tracer" sbxfs)"
    wait "$tracer" || true
    equals "$(ls -A "$T/outside")" ""
    contains "$(<"$T/stderr")" "symbolic link"
    [[ ! -e a/ran ]]
}

@test "names that differ only in their spelling do not get an export round its quota" {
    sed -i 's/^  open:/  medium: {exec: true, allow: [\/a], limits: {run-size: 2M}}\n&/' "$SBXFS_POLICY"
    mkdir -m 700 "$T/state"
    mount -t tmpfs -o size=16M,mode=700 tmpfs "$T/state"
    enter_run medium
    mkdir a/many
    truncate -s 1M a/many/%FF%FF%FF%FF%FF
    export_run '["/a/many"]'
    export_run '["/a/many"]'
    x=$'\377'
    truncate -s 1M a/many/{%FF,"$x"}{%FF,"$x"}{%FF,"$x"}{%FF,"$x"}{%FF,"$x"}
    refused "$(request outbox.export '"run":"r","paths":["/a/many"]')" limit_exceeded
}

@test "an outbox that is kept holds no repository, program, symlink or special file" {
    run -125 sbxfs run --profile small --out out -- sh -c 'cd $SBXFS_OUTBOX
        head -c 1000 /dev/urandom | tee a >b && sbxfs export >/dev/null && head -c 1000 /dev/zero >c
        mkdir -p d/.git && echo x >d/.git/config && chmod 777 c && ln -s /etc/passwd link && mkfifo fifo'
    cd "${output##* is in }/outbox"
    equals "$(find . ! -type d -printf '%p %m\n' | sort | xargs)" "./c 600 ./d/.git-2/config 600"
}

@test "files that an ordinary user's job leaves unreadable are kept" {
    give_to_user
    run -125 as_user sbxfs run --out out -- sh -c 'cd $SBXFS_OUTBOX && mkdir d &&
        echo 1 >plain && echo 2 >closed && echo 3 >d/f && chmod 0 closed d'
    kept=${output##* is in }/outbox
    equals "$(as_user cat out/plain "$kept"/{closed,d/f} | xargs)" "1 2 3"
    run -125 as_user sbxfs run --out out -- sh -c 'echo 4 >$SBXFS_OUTBOX/f && chmod 0 $SBXFS_OUTBOX'
    equals "$(as_user cat "${output##* is in }/outbox/f")" 4
}

@test "an outbox that was delivered whole leaves nothing to keep, whatever directories it had" {
    sbxfs run --keep-children --out out -- sh -c 'mkdir $SBXFS_OUTBOX/d && echo 1 >$SBXFS_OUTBOX/d/f'
    wait_for eval '[[ -z $(ls -A "$T"/state/*/undelivered) ]]'
    equals "$(<out/d/f)" 1
}
