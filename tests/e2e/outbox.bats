# Exporting a run's files, and taking the artifacts.
load boxes

exporting() { request outbox.export "\"run\":\"r\"${1:+,\"paths\":$1}"; }
taking() { request artifact.take "\"run\":\"${2:-r}\",\"ids\":[\"$1\"]"; }
first_id() { jq -re '.items[0].id'; }
fill() { head -c "$1" /dev/urandom >"$2"; }

@test "an export gives ids and sizes, delivers nothing, and takes a snapshot" {
    enter_run default
    echo first >a/report
    result=$(export_run '["/a/report"]')
    holds "$result" '.items[0] | keys == ["id", "name", "sha256", "size"]' '.items[0].size == 6' \
        ".items[0].sha256 == \"$(sha256sum <a/report | cut -c -64)\"" '.items[0].name == "report"'
    [[ ! -e $T/taken ]]
    echo later >"$T/mnt/default/a/report"
    holds "$(take_run)" ".items[0].path == \"$T/taken/report\""
    equals "$(cat "$T/taken/report" a/report | xargs)" "first later"
}

@test "an id works in its own run only, and is taken once" {
    enter_run default
    open_run other default
    echo one >"$OUT/f"
    id=$(export_run | first_id)
    refused "$(taking "$id" other)" artifact_unknown
    refused "$(taking "$id\",\"nonsense")" artifact_unknown nonsense
    path=$(call artifact.take "\"run\":\"r\",\"ids\":[\"$id\"]" | jq -re '.items[0].path')
    equals "$(<"$path")" one
    refused "$(taking "$id")" artifact_consumed already "$path"
    call run.close '"run":"r"'
    [[ ! -e $path ]]
}

@test "of several takers at once, one gets the artifact" {
    enter_run default
    echo one >"$OUT/f"
    id=$(export_run | first_id)
    for i in {1..6}; do
        take_run "$id" >"reply.$i" 2>&1 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}" || true
    equals "$(ls -A "$T/taken") $(cat reply.* | grep -c artifact_consumed)" "f 5"
}

@test "unchanged content keeps its id and costs no quota; taken content is not offered again" {
    enter_run small
    fill 1000 a/f
    id=$(export_run '["/a/f"]' | first_id)
    for _ in 1 2 3; do holds "$(export_run '["/a/f"]')" "[.items[].id] == [\"$id\"]"; done
    take_run
    holds "$(export_run '["/a/f"]')" '.items == []'
    fill 1000 a/f
    holds "$(export_run '["/a/f"]')" '.items | length == 1' ".items[0].id != \"$id\""
}

@test "an export lists what the session exported by itself" {
    open_run r default
    run -0 in_run r 'echo one | sbxfs put --name f - && sbxfs export'
    holds "$(export_run)" "[.items[].id] == [\"${output%% *}\"]"
}

@test "equal names in different directories and empty files all export" {
    enter_run default
    mkdir -p "$OUT"/{x,y/z} a/{x,y}
    echo 1 >"$OUT/x/f" && echo 1 >"$OUT/y/z/f" && touch "$OUT"/{empty,void}
    echo 2 >a/x/g && echo 3 >a/y/g
    equals "$(export_run '[".","/a/x/g","/a/y/g"]' | names)" "g g empty void x/f y/z/f"
    take_run
    equals "$(cd "$T/taken" && cat x/f y/z/f g g-2 empty void | xargs)" "1 1 2 3"
}

@test "symlinks, special files and paths that the session may not read do not export" {
    enter_run default
    mkdir a/dir
    echo fine >a/dir/plain && echo secret >a/dir/.env && echo secret >a/dir/locked
    ln -s "$PWD/b/secret.txt" "$OUT/link" && ln -s "$PWD/b" "$OUT/dirlink"
    ln -s ../../b/secret.txt a/dir/link
    mkfifo "$OUT/fifo"
    mknod a/dir/device c 1 3
    for path in link dirlink/secret.txt fifo ../../inbox/r ../other /.sbx/history /a/dir/link \
        /a/dir/device /a/dir/locked /b/secret.txt /a/../b/secret.txt "$PWD/b/secret.txt"; do
        refused "$(exporting "[\"/a/file\",\"$path\"]")" artifact_forbidden
    done
    refused "$(exporting '["/a/dir/.env"]')" artifact_unknown
    refused "$(exporting '["/a/dir/missing"]')" artifact_unknown
    holds "$(export_run '[".","/a/dir"]')" '[.items[].name] == ["dir/plain"]' \
        '[.skipped[].name] | sort == ["/a/dir/device", "/a/dir/link", "/a/dir/locked", "dirlink",
            "fifo", "link"]'
}

@test "an export reads the workspace as the profile's user" {
    sed -i 's/^  open:/  guest: {user: nobody}\n&/' "$SBXFS_POLICY"
    open_run r guest
    chmod 600 b/secret.txt
    refused "$(exporting '["/b/secret.txt"]')" artifact_forbidden
    equals "$(export_run '["/a/file"]' | names)" file
}

@test "a hub's client gets only the outbox and the artifact roots, and names no host directory" {
    call status
    box=$(as_client alice box.acquire '"reuse_key":"k"' | jq -re .result.session)
    as_client alice run.open "\"run\":\"r\",\"session\":\"$box\""
    mkdir a/out && echo built >a/out/f
    holds "$(as_client alice outbox.export '"run":"r","paths":["/a/out/../file"]')" \
        '.error.code == "artifact_forbidden"'
    id=$(in_run r 'sbxfs export /a/file')
    holds "$(as_client alice outbox.export '"run":"r","paths":["/a/out/f"]')" \
        '[.result.items[].name] == ["f"]'
    holds "$(as_client alice artifact.take "\"run\":\"r\",\"ids\":[\"${id%% *}\"]")" \
        '.error.code == "artifact_forbidden"'
    holds "$(as_client alice artifact.take "\"run\":\"r\",\"to\":\"$T\"")" '.error.code == "invalid_request"'
    holds "$(as_client alice artifact.take '"run":"r"')" '[.result.items[].name] == ["f"]'
}

@test "an export over quota takes nothing, removes nothing and gives the figures" {
    enter_run small
    over() { sbxfs ctl "$(exporting "${1:-}")" | jq -c '.error | [.code] + (.details | [.limit, .actual, .remaining])'; }
    fill 1000 "$OUT/a" && fill 1000 "$OUT/b"
    export_run
    fill 100 "$OUT/c" && fill 500 "$OUT/d"
    equals "$(over)" '["limit_exceeded",2500,2600,500]'
    equals "$(listing "$OUT") $(stored_contents)" "c d 2"
    truncate -s 1T a/sparse
    equals "$(over '["/a/sparse"]')" '["limit_exceeded",1000,1099511627776,500]'
    touch a/{1,2,3}
    equals "$(over '["/a/1","/a/2","/a/3"]')" '["limit_exceeded",4,5,2]'
    equals "$(export_run '["d"]' | names)" "a b d"
}

@test "a write past an outbox limit fails with EDQUOT, and denials says which" {
    enter_run small
    run -1 fill 1001 "$OUT/large"
    contains "$output" "quota exceeded"
    contains "$(<"$SBX/denials")" "1000 bytes in one file"
    fill 1000 "$OUT/large" && fill 1000 "$OUT/b" && fill 500 "$OUT/c"
    run -1 fill 1 "$OUT/d"
    contains "$(<"$SBX/denials")" "2500 bytes in all"
    run -1 touch "$OUT/e"
    contains "$output" "quota exceeded"
    contains "$(<"$SBX/denials")" "/.sbx/outbox/r/e"
    rm "$OUT/c"
    fill 500 "$OUT/e"
    export_run
    fill 1000 "$OUT/after"
}

@test "sparse files, hard links, mappings and nameless files do not get round the quota" {
    open_run r small
    cp "$BATS_TEST_DIRNAME/outbox_quota.py" a/
    in_run r 'cd $SBXFS_OUTBOX && python3 /a/outbox_quota.py'
    holds "$(export_run)" '[.items[].size] | add <= 2500 and max == 1000'
}

@test "after an export a file leaves the outbox, unless it may still change" {
    enter_run default
    echo finished >"$OUT/closed"
    exec {writer}>"$OUT/open"
    echo start >&"$writer"
    equals "$(export_run | names)" "closed open"
    equals "$(ls "$OUT")" open
    echo end >&"$writer"
    exec {writer}>&-
    holds "$(export_run)" '[.items[].size] == [9, 6, 10]'
    equals "$(ls "$OUT")" ""
}

@test "no write is lost when exports race with a writer" {
    enter_run default
    for i in {1..300}; do echo "$i" >>"$OUT/log"; done 3>&- &
    for _ in {1..15}; do export_run >/dev/null; done
    wait $!
    export_run
    take_run
    equals "$(sort -nu "$T"/taken/*)" "$(seq 300)"
}

@test "equal content is stored once, until the last run that has it closes" {
    enter_run default
    open_run other default
    echo same | tee "$OUT/a" "$OUT/b" "$SBX/outbox/other/c"
    export_run
    call outbox.export '"run":"other"'
    equals "$(stored_contents)" 1
    call run.close '"run":"r"'
    path=$(call artifact.take '"run":"other"' | jq -re '.items[0].path')
    equals "$(<"$path")" same
    sbxfs close default
    wait_for eval '[[ -z $(find "$T"/state/*/artifacts -type f) ]]'
}

@test "a delivery replaces no file, follows no symlink and enters no hidden directory" {
    enter_run default
    mkdir -p "$T"/taken/{.ssh,dir} "$OUT"/{.git,.ssh,dir,link}
    echo mine >"$T/taken/f"
    ln -s "$PWD/b" "$T/taken/link" && ln -s "$PWD/b/new" "$T/taken/dangling"
    echo theirs | tee "$OUT"/{f,dangling,link/secret.txt,.git/config,.ssh/rc,dir/f}
    export_run
    ln -s "$T/taken" "$T/through"
    refused "$(request artifact.take "\"run\":\"r\",\"to\":\"$T/through\"")" invalid_request "symbolic link"
    refused "$(request artifact.take '"run":"r","to":"taken"')" invalid_request absolute
    take_run
    equals "$(cd "$T/taken" && grep -rl theirs . | LC_ALL=C sort | xargs)" \
        "./.git-2/config ./.ssh-2/rc ./dangling-2 ./dir/f ./f-2 ./link-2/secret.txt"
    equals "$(ls b) $(cat b/secret.txt "$T/taken/f" | xargs)" "secret.txt classified mine"
}

@test "a delivery works where a rename takes no flags, with hard links or without" {
    enter_run default
    mkdir "$T"/{taken,store}
    echo mine >"$T/store/f"
    for program in bindfs "rclone mount --config /dev/null --vfs-cache-mode writes"; do
        $program "$T/store" "$T/taken" 3>&- &
        wait_for mountpoint -q "$T/taken"
        echo "${program%% *}" >"$OUT/f"
        export_run
        take_run
        found=$(cat "$T"/taken/f{,-?} | xargs)
        lacks "$(ls -A "$T/taken")" .sbxfs
        umount -l "$T/taken"
    done
    equals "$found" "mine bindfs rclone"
}

@test "artifacts and attachments outlast the death of the whole workspace" {
    open_run r default '{"name":"in","content":"b25l"}'
    in_run r 'echo two | sbxfs put --name out - && sbxfs export'
    mapfile -t pids < <(call status | jq '.keeper.pid, .sidecar.pid, .daemon.pid')
    kill -9 "${pids[@]}"
    for pid in "${pids[@]}"; do wait_for is_gone "$pid"; done
    take_run
    call inbox.import '"run":"r"'
    equals "$(in_run r 'cat $SBXFS_INBOX/in') $(<"$T/taken/out")" "one two"
}

@test "a delivery to a full disk leaves nothing there, and the artifacts stay on offer" {
    enter_run default
    mkdir "$T/taken"
    mount -t tmpfs -o size=64k tmpfs "$T/taken"
    fill 10 "$OUT/a" && fill 100000 "$OUT/b"
    export_run
    run -1 take_run
    contains "$output" "No space left"
    equals "$(ls -A "$T/taken")" ""
    umount "$T/taken"
    equals "$(take_run | names)" "a b"
}

@test "a ledger of a newer format is refused untouched" {
    enter_run default
    echo one >"$OUT/f"
    export_run
    ledger=$(echo "$T"/state/*/artifacts/runs/*/ledger.json)
    sed -i 's/"version":1/"version":2/' "$ledger"
    cp "$ledger" before
    refused "$(exporting)" unavailable newer
    cmp before "$ledger"
}

@test "content that a crash has left without a run is collected at the next start" {
    sbxfs run --out "$T/results" -- sh -c 'echo made >"$SBXFS_OUTBOX/file"'
    wait_for eval '[[ -z $(ls "$T"/state/*/artifacts/runs) ]]'
    sbxfs stop
    content=$(echo "$T"/state/*/artifacts/content)
    touch "$content/$(printf %064d 0)"
    sbxfs run -- true
    wait_for test ! -e "$content/$(printf %064d 0)"
}

@test "kill -9 during import, export and take loses nothing and delivers nothing twice" {
    sed -i 's/^  open:/  crash: {limits: {run-files: 6}}\n&/' "$SBXFS_POLICY"
    open_session crash
    mount_session crash
    kills=100
    ! is_sanitized || kills=10
    python3 -B "$BATS_TEST_DIRNAME/crash_boxes.py" "$SBX" "$T/taken" $kills "${SEED:-1}"
    wait_for eval '[[ -z $(find "$T"/state/*/artifacts -type f) ]]'
}
