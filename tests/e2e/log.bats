# The audit log, through `sbxfs log` and the control directory.
load workspace

records() { sbxfs log --json "${@:2}" | jq -c "$1"; }
logged() { grep -qF -- "$1" followed; }

@test "commands, changes and denials are logged in order, and outlast the workspace" {
    run -1 sbxfs run -s s --allow /a -- sh -c 'mkdir /a/d; mv /a/d /a/e; cat /b/secret.txt'
    sbxfs stop
    run -0 sbxfs log
    [[ ${lines[0]} =~ ^20[0-9-]{8}\ [0-9:]{8}\ s\ note\ +open:\ default$ ]]
    contains "${lines[1]}" "s command run: sh -c 'mkdir /a/d; mv"
    contains "$output" "s change  rename /a/d -> /a/e"
    contains "$output" "s denied  read /b/secret.txt: not allowed"
    contains "${lines[-1]}" "s exit    exited (1): sh -c"
    equals "$(records 'select(.kind == "exit") | [.exit_code, .argv[0], (.time | endswith("Z"))]')" \
        '[1,"sh",true]'
    equals "$(records 'select(.kind != "note" and .kind != "change") | .run' | sort -u | wc -l)" 1
}

@test "the log is filtered by session, denial and time" {
    run -1 sbxfs run -s first --allow /a -- cat /b/secret.txt
    sbxfs run -s second -- true
    equals "$(records .session -s second | sort -u)" '"second"'
    equals "$(records '[.session, .kind]' --denied | sort -u)" '["first","denied"]'
    opened=$(records .time -s second | head -n 1 | tr -d '"')
    equals "$(records .session --since "$opened" | grep -c second)" 3
    lacks "$(sbxfs log --since "$opened")" denied
    for since in 1h "$(date -d yesterday +%F)" "$(date -d '1 hour ago' '+%F %R')" \
        "$(TZ=UTC-9 date -d '1 hour ago' +%FT%T%:z)"; do
        equals "$(sbxfs log --since "$since")" "$(sbxfs log)"
    done
    equals "$(sbxfs log --since 2999-01-01)" ""
    for since in yesterday 2025-02-30 '2025-01-01 25:00' ''; do
        run -2 sbxfs log --since "$since"
    done
}

@test "a hostile name cannot forge a line or drive the terminal" {
    name=$'x\n2030-01-01 00:00:00 root note forged\e[2J\r\xff\xc2\x9b\xe2\x80\xae'
    mount_at mnt session=s,allow=/a:/b=read
    mkdir "mnt/a/$name"
    run -1 mkdir "mnt/b/$name"
    run -0 sbxfs run -s s -- true "$name"
    mount_at other "session=t,allow=/a/"$'\e[2J\nforged'
    for command in "sbxfs log" "sbxfs log --json" "sbxfs sessions" "sbxfs sessions --json" \
        "cat mnt/.sbx/denials" "cat mnt/.sbx/history" "cat other/.sbx/session"; do
        $command >printed
        grep -q forged printed
        run -1 env LC_ALL=C grep -a -e '[^[:print:]]' -e '^2030' -e '^forged' printed
    done
    equals "$(sbxfs log | wc -l)" "$(records .id | wc -l)"
}

@test "repeats are counted, and a session sees only its own denials and no hidden name" {
    add_to_policy <<<'rules: {hide: [.env]}'
    mount_at mnt session=s,allow=/a:/b=read
    mount_at other session=t
    for _ in {1..20}; do mkdir mnt/b/new 2>/dev/null || true; done
    touch a/.env
    run -1 cat mnt/a/.env
    equals "$(records 'select(.kind == "denied") | [.path, .count]')" '["/b/new",20]'
    contains "$(cat mnt/.sbx/denials)" "(20 times)"
    lacks "$(cat mnt/.sbx/denials)" .env
    contains "$(sbxfs log --denied)" /a/.env
    equals "$(cat other/.sbx/denials)" ""
}

@test "commands that run side by side in one session each get their own denials" {
    start_run -s s --allow /a
    run -1 sbxfs run -s s -- touch /scratch/new
    contains "$output" "/scratch/new: not allowed"
    lacks "$output" secret
    touch a/go
    wait "$runner"
    contains "$(cat "$T/stderr")" /b/secret.txt
    lacks "$(cat "$T/stderr")" /scratch
}

@test "--follow prints each record once, across a restart of the sidecar" {
    mount_at mnt
    sbxfs log --follow >followed 2>said 3>&- &
    follower=$!
    mkdir mnt/a/before
    wait_for logged /a/before
    kill -9 "$(pid_of sidecar)"
    sbxfs sync
    mkdir mnt/a/after
    wait_for logged /a/after
    equals "$(cat followed)" "$(sbxfs log)"
    sbxfs stop
    collect $follower
    equals "$code" 1
    contains "$(cat said)" "not running"
}

@test "a long log arrives whole" {
    mount_at mnt
    (cd mnt/a && seq 2100 | xargs ln -s -t . --)
    equals "$(records 'select(.kind == "change") | .path' | sort -u | wc -l)" 2100
}

@test "a full log refuses its session new work until it is cleared, and no other session" {
    add_to_policy <<<'profiles: {default: {limits: {audit: 8k}}}'
    sbxfs run -s noisy -- sh -c 'cd /a && seq 300 | xargs mkdir'
    run -125 sbxfs run -s noisy -- touch /a/new
    contains "$output" 'the audit log of session noisy is full'
    run -32 mount_at mnt session=noisy
    test ! -e a/new
    contains "$(sbxfs log -s noisy)" "audit log is full"
    sbxfs run -s calm -- mkdir /a/calm

    run -2 sbxfs log --clear
    sbxfs log --clear -s noisy
    sbxfs run -s noisy -- touch /a/new
    contains "$(sbxfs log -s noisy)" "the owner emptied the log"
    contains "$(sbxfs log -s calm)" /a/calm
}

@test "a full disk under the store refuses new work, opens nothing, and loses no record" {
    mkdir "$SBXFS_STATE_DIR"
    mount -t tmpfs -o size=2M,mode=700 tmpfs "$SBXFS_STATE_DIR"
    mount_at mnt session=s,allow=/a
    sbxfs log >/dev/null
    run -1 dd if=/dev/zero of="$SBXFS_STATE_DIR/filler" bs=4k
    mkdir mnt/a/meanwhile
    run -1 cat mnt/b/secret.txt
    is_unavailable() { [[ $(status_of available) == false ]]; }
    wait_for is_unavailable
    run -125 sbxfs run -s s -- touch /a/new
    contains "$output" "disk is full"
    test ! -e a/new

    rm "$SBXFS_STATE_DIR/filler"
    contains "$(sbxfs log)" /a/meanwhile
    sbxfs run -s s -- touch /a/new
}

@test "many readers of history share one worker, and each gets all of it" {
    mount_at mnt
    sbxfs run -- true first
    sbxfs run -- true second
    run -0 python3 -c '
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
with ThreadPoolExecutor(40) as pool:
    texts = set(pool.map(Path.read_text, [Path("mnt/.sbx/history")] * 400))
print(len(texts), texts.pop().count("argv"))'
    equals "$output" "1 2"
    (($(ps -o nlwp= -p "$(pid_of sidecar)") < 8))
}
