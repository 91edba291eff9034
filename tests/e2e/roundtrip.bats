# run --in and --out, and sbxfs put and export.
load boxes

@test "files go in, results come out, and the exit code comes through" {
    printf 'b\na\n' >report.csv
    run -3 sbxfs run --in report.csv --out results/new -- \
        sh -c 'sort $SBXFS_INBOX/report.csv >$SBXFS_OUTBOX/sorted.csv; exit 3'
    equals "$output" ""
    equals "$(xargs <results/new/sorted.csv)" "a b"
    wait_for eval '[[ -z $(find "$T"/state/*/{artifacts,sessions/*/runs} -type f) ]]'
}

@test "the round trip works for an ordinary user, and for a profile's other user" {
    echo one >in && chmod 600 in
    copy='mkdir $SBXFS_OUTBOX/d && umask 077 && cp $SBXFS_INBOX/in $SBXFS_OUTBOX/d/'
    sed -i 's/^  open:/  guest: {user: nobody}\n&/' "$SBXFS_POLICY"
    sbxfs run --profile guest --in in --out first -- sh -c "$copy"
    sbxfs stop
    rm -rf "$T/state"
    box_policy ''
    give_to_user
    as_user sbxfs run --in in --out second -- sh -c "$copy"
    equals "$(cat {first,second}/d/in | xargs)" "one one"
}

@test "results are as readable as the directory of --out, and never executable" {
    build='cd $SBXFS_OUTBOX && mkdir d && touch d/f && chmod 777 d d/f'
    (umask 022 && sbxfs run --out open -- sh -c "$build")
    (umask 077 && sbxfs run --out private -- sh -c "$build")
    equals "$(stat -c %a {open,private}/d{,/f} | xargs)" "755 644 700 600"
}

@test "inputs may be pipes and share a name, and no file is overwritten silently" {
    mkdir x y out
    echo 1 >x/f.txt && echo 2 >y/f.txt && echo mine >out/f.txt
    run -0 sbxfs run --in x/f.txt --in y/f.txt --in <(echo 3) --out out -- \
        sh -c 'cat $SBXFS_INBOX/* | sort >$SBXFS_OUTBOX/f.txt'
    contains "$output" "y/f.txt is in the inbox as f-2.txt"
    contains "$output" "the new file is f-2.txt"
    equals "$(cat out/f.txt out/f-2.txt | xargs)" "mine 1 2 3"
}

@test "hostile names make the round trip as harmless names" {
    given=('a b' $'line\nbreak' -rf ... 報告書 $'\033[2J' '$(touch pwned)' "$(printf 'x%.0s' {1..255})")
    mkdir in
    for name in "${given[@]}"; do
        echo "$name" >"in/$name"
        flags+=(--in "in/$name")
    done
    run -0 sbxfs run "${flags[@]}" --out out -- \
        sh -c 'find $SBXFS_INBOX -type f -exec sbxfs put -- {} + && sbxfs export'
    lacks "$output" $'\033'
    equals "${#lines[@]}" "${#given[@]}"
    diff -r in out
    sbxfs run --out bytes -- sh -c 'echo 1 >$SBXFS_OUTBOX/$(printf "a\377"); echo 2 >$SBXFS_OUTBOX/a%FF'
    equals "$(sort bytes/a%FF bytes/a%FF-2 | xargs)" "1 2"
}

@test "a command cannot redirect the delivery with a symlink" {
    run sbxfs run --out a/out -- sh -c "rmdir /a/out && ln -s '$PWD/b' /a/out && echo x >\$SBXFS_OUTBOX/new"
    equals "$status $(ls b)" "125 secret.txt"
    equals "$(cat "${output##* is in }/new")" x
    run -0 sbxfs run --out out -- sh -c "ln -s '$PWD/b/secret.txt' \$SBXFS_OUTBOX/link"
    contains "$output" "left out link"
    equals "$(ls -A out)" ""
}

@test "a symlink that an earlier run left leads neither --in nor --out anywhere" {
    mkdir "$T/outside" && echo key >"$T/outside/key"
    sbxfs run -- ln -s "$T/outside" /a/link
    sbxfs run -- ln -s "$T/outside/key" /a/report.csv
    ln -s work/a/link "$T/indirect"
    for flag in --in=a/report.csv --in=a/link/key --in=b/../a/link/../outside/key --out=a/link \
        --out=a/link/new --out=../indirect; do
        run -125 sbxfs run "$flag" -- sbxfs put /a/file
        contains "$output" "a symlink that a session can change"
    done
    equals "$(listing "$T/outside")" key

    ln -s "$T/outside" own
    echo piped | sbxfs run --in own/key --in /dev/stdin --out own/new -- sh -c 'sbxfs put $SBXFS_INBOX/*'
    equals "$(cat "$T"/outside/new/{key,stdin} | xargs)" "key piped"
}

@test "a bad --in or --out is refused before the command starts" {
    head -c 1001 /dev/zero >large
    for flags in "--in missing" "--in a" "--in large" "--in /dev/zero" "--out large"; do
        # shellcheck disable=SC2086 # a flag and its value
        run -125 sbxfs run --profile small $flags -- touch /a/ran
        contains "$output" "${flags#* }"
    done
    [[ ! -e a/ran ]]
}

@test "results arrive after a timeout, and after the sidecar was killed during the run" {
    mkfifo go
    sbxfs run --out out -- sh -c 'echo 1 >$SBXFS_OUTBOX/f; touch /a/began; read -r line' <go 3>&- &
    exec {go}>go
    wait_for test -e a/began
    crash_sidecar
    echo >&"$go"
    wait $!
    run -124 sbxfs run --timeout 1s --out out -- sh -c 'echo 2 >$SBXFS_OUTBOX/g; sleep 4242'
    equals "$(<out/f)" 1
    # On a busy machine the limit may come before the write.
    [[ $(cat out/g) == 2 || $output == *"no file"* ]]
}

@test "a sidecar that is killed while the results are on their way delivers each once" {
    head -c 10M /dev/urandom >a/large
    for sign in 'state/*/artifacts/runs/*/partial' 'work/out/.sbxfs-*'; do
        sbxfs run --out out -- sbxfs put /a/large /a/file 3>&- &
        wait_for test -d out
        sidecar=$(sidecar_pid)
        until compgen -G "$T/$sign" || [[ -e out/large ]] || is_gone $!; do :; done
        kill -9 "$sidecar"
        wait $!
        equals "$(ls -A out)" $'file\nlarge'
        cmp a/large out/large
        rm -r out
    done
}

# usage: start_job [COMMAND]...   Runs a job, through COMMAND, that has exported one file and has a
# second in its outbox when this returns. Sets $runner, and leaves its stderr in $T/stderr.
start_job() {
    rm -rf a/began out
    "$@" sbxfs run --out out -- sh -c 'cd $SBXFS_OUTBOX && echo 1 >first && sbxfs export >/dev/null &&
        echo 2 >second && touch /a/began && exec sleep 4242' 2>"$T/stderr" 3>&- &
    runner=$!
    wait_for test -e a/began
}

status_of() { "${@:2}" sbxfs status --json | jq -r "$1"; }
has_kept() { [[ $(status_of '.undelivered | length') == "$1" ]]; }
ends_with() {
    local code=0
    wait "$runner" || code=$?
    equals "$code" "$1"
}

@test "results arrive after the daemon's death, and after a stop" {
    for ending in 'kill -9 "$(status_of .daemon.pid)"' 'sbxfs stop'; do
        start_job
        eval "$ending"
        wait "$runner" || true
        equals "$(cat out/{first,second} | xargs)" "1 2"
        equals "$(ls -A "$T"/state/*/undelivered)" ""
    done
}

@test "results are kept when the keeper is killed, and the error says where" {
    give_to_user
    start_job as_user
    kill -9 "$(status_of .keeper.pid as_user)"
    ends_with 125
    kept=$(sed -n 's/.*what was not delivered is in //p' "$T/stderr")
    equals "$(cat "$kept"/{first,outbox/second} | xargs)" "1 2"
    equals "$(as_user sbxfs run -- true 2>&1)" ""
    equals "$(status_of '.undelivered[]' as_user)" "$kept"
}

@test "results are kept when the run is killed, alone or with all else, and the next run says where" {
    for others in empty '.keeper.pid, .sidecar.pid, .daemon.pid'; do
        start_job
        mapfile -t pids < <(status_of "$others")
        kill -STOP "$runner" "${pids[@]}"
        kill -9 "$runner" "${pids[@]}"
        ends_with 137
        wait_for sbxfs sessions
        wait_for compgen -G "$T/state/*/undelivered/*.unreported"
        kept=$(status_of '.undelivered[]')
        equals "$(cat "$kept"/{first,outbox/second} | xargs)" "1 2"
        contains "$(sbxfs status)" "not delivered, kept in $kept"
        contains "$(sbxfs run -- true 2>&1)" "the rest is in $kept"
        equals "$(sbxfs run -- true 2>&1)" ""
        wait_for eval 'sbxfs log | grep -qF "$kept"'
        rm -r "$kept"
    done
}

@test "results are kept when the session is closed, and when a suspended run outlasts it" {
    for signal in CONT STOP; do
        start_job
        kill -"$signal" "$runner"
        sbxfs close default
        kill -CONT "$runner" 2>/dev/null || true
        wait "$runner" || true
        kept=$(sed -n 's/.*what was not delivered is in //p' "$T/stderr")
        equals "$(cat "$kept"/{first,outbox/second} | xargs)" "1 2"
    done
}

@test "results are kept although the state's disk is full" {
    mkdir -m 700 "$T/state"
    mount -t tmpfs -o size=8M,mode=700 tmpfs "$T/state"
    start_job
    keeper=$(status_of .keeper.pid)
    run -1 cp /dev/zero "$T/state/filler"
    kill -STOP "$runner"
    kill -9 "$keeper"
    wait_for eval '! pgrep -x sbxfs-sidecar'
    run -1 cp /dev/zero "$T/state/more"
    kill -CONT "$runner"
    ends_with 125
    kept=$(sed -n 's/.*what was not delivered is in //p' "$T/stderr")
    digest=$(jq -r '.artifacts[] | select(.name == "first").sha256' "$kept/artifacts/ledger.json")
    equals "$(cat "$kept/artifacts/$digest" "$kept/outbox/second" | xargs)" "1 2"
}

@test "what children add to the outbox after the command has ended is kept" {
    sbxfs run --keep-children --out out -- sh -c 'cd $SBXFS_OUTBOX && echo 1 >first
        (until [ -e /a/go ]; do sleep 0.05; done; echo 2 >second) >/dev/null 2>&1 &' 3>&-
    equals "$(listing out)" first
    touch a/go
    wait_for has_kept 1
    equals "$(cat "$(status_of '.undelivered[]')/outbox/second")" 2
}

@test "what is over the quota at the end is kept, and the error says where" {
    run -125 sbxfs run --profile small --out out -- sh -c 'cd $SBXFS_OUTBOX
        head -c 1000 /dev/urandom | tee a >b && sbxfs export >/dev/null && head -c 1000 /dev/zero >c'
    contains "$output" "the limit is 2500"
    equals "$(listing out) $(wc -c <"${output##* is in }/outbox/c")" "a b 1000"
}

@test "an outbox without --out, and an --out without files, are both pointed out" {
    run -0 sbxfs run -- sbxfs put /a/file
    contains "$output" "--out DIR would keep them"
    run -0 sbxfs run -- sh -c 'sbxfs put /a/file && sbxfs export'
    contains "$output" "--out DIR would keep them"
    run -0 sbxfs run --out out -- true
    contains "$output" "left no file"
}

@test "progress appears on a terminal" {
    script -qec 'sbxfs run --in a/file --out out -- sbxfs put /a/file' screen </dev/null
    contains "$(<screen)" "of a/file"
    contains "$(<screen)" "1 file (7 bytes) in out"
}

@test "put numbers a name that is in use, and explains a full outbox" {
    head -c 1001 /dev/zero >a/large
    run -1 sbxfs run -q --profile small --out out -- sbxfs put /a/file /a/large /a/file /a /a/missing
    contains "$output" "so this one is file-2"
    contains "$output" "1000 bytes in one file"
    contains "$output" "/a is a directory"
    contains "$output" "cannot read /a/missing"
    equals "$(listing out)" "file file-2"
}

@test "export takes paths from the current directory, and a draft's content" {
    run -0 --separate-stderr sbxfs run -s try --draft --out out -C /a -- \
        sh -c 'echo drafted >file && sbxfs export --json file'
    holds "$output" '[.items[].name] == ["file"]'
    equals "$(cat out/file a/file | xargs)" "drafted public"
}

@test "outside a run, put and export say where they work" {
    run -1 sbxfs put a/file
    contains "$output" "inside a run"
    run -1 sbxfs export
    contains "$output" "inside a run"
    run -2 sbxfs put -
    run -2 sbxfs put --name ../x a/file
}
