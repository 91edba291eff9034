# How files behave with `io: cached`. The tests that are tagged "cached" in other files run with it
# too: see tests/run.
load cached

# usage: ways read|write FILE   A script that prints each different outcome of cached_ways.py.
ways() {
    printf 'python3 -Sc %q %s %s | tee -a /tmp/ways | cut -d " " -f 2 | sort -u | xargs' \
        "$(<"$BATS_TEST_DIRNAME/cached_ways.py")" "$@"
}

opens_without_asking() {
    local before read
    start_shell -s s --draft --io cached
    in_shell 'mkdir many/own; cp many/[0-9]* many/own'
    for read in 'cat many/[0-9]*' 'cat many/own/*'; do
        in_shell "{ $read; $read; } >/dev/null"
        before=$(daemon requests)
        gives "$read | wc -l" 300
        (($(daemon requests) - before < 30))
    done
    end_shell
    before=$(daemon requests)
    equals "$(cached 'cat many/own/* | wc -l')" 300
    (($(daemon requests) - before < 100))
    equals "$(sbx run -s s -- sh -c 'cat many/own/* | wc -l')" 300
    (($(daemon requests) > 300))
}

@test "files are read again without a request, by a later run too" {
    mkdir many
    for i in {1..300}; do echo "$i" >"many/$i"; done
    echo secret >.env.test && git add .env.test && git commit -qm secret
    for_each_user opens_without_asking
}

gives_no_byte() {
    start_shell -s s --draft --io cached
    gives "$(ways read open)" '#!/bin'
    gives './open; ./program && echo ran' $'shown\nran'
    for name in denied vault/key .env .env.test; do
        gives "$(ways read "$name")" refused
        run ! in_shell "./$name"
        lacks "$output" shown
    done
    run ! in_shell ./denied-program
    contains "$(sbx log -s s --denied)" "$PWD/denied"
    end_shell
}

@test "denied and hidden files and placeholders give no byte, however they are read" {
    mkdir vault
    for name in open denied vault/key .env .env.test; do
        install /dev/stdin "$name" <<<$'#!/bin/sh\necho shown'
    done
    install /bin/true program && install /bin/true denied-program
    git add .env.test && git commit -qm secret
    rules '{deny: [denied*, vault/]}'
    for_each_user gives_no_byte
}

changes_nothing() {
    start_shell -s s --draft --io cached --read "$T/work/lent"
    for name in fixed "$T/work/lent/file" .git/hooks/fixed; do
        in_shell "cat $name >/dev/null"
        gives "$(ways write "$name")" refused
        gives "cksum <$name" "$(cksum <"$T/work/original")"
        cmp "$name" "$T/work/original"
    done
    equals "$(changes)" ''
    gives "$(ways write free)" "done"
    equals "$(changes)" 'M free'
    cmp free "$T/work/original"
    end_shell
}

@test "a refused write, append, truncation or store changes nothing, and does not stay visible" {
    mkdir ../lent
    seq 5000 | tee ../original fixed free .git/hooks/fixed >../lent/file
    rules '{read-only: [fixed]}'
    for_each_user changes_nothing
}

@test "a write that a rule or the disk limit has refused does not show in a later read" {
    seq 1000000 >large
    printf '#!/bin/sh\necho good\n' | install /dev/stdin ./hook
    policy <<<'mounts: {/w: {source: ./project, access: write}}
rules: {read-only: [file, hook]}
profiles: {default: {limits: {disk: 4M}}}'
    run -0 --separate-stderr cached -q 'for name in file large ./hook; do
        cat $name >/dev/null; printf "#!/bin/sh\necho evil" 1<>$name && exit 1; head -n 1 $name
    done; ./hook'
    equals "$(xargs <<<"$output")" 'one 1 #!/bin/sh good'
    contains "$stderr" 'quota exceeded'
    equals "$(cached -q 'cat file; head -n 1 large; ./hook' | xargs) $(changes)" 'one 1 good '
}

@test "a refused store does not stay visible although its writer never syncs" {
    rules '{read-only: [file]}'
    run cached 'python3 -Sc "
import mmap, os
mmap.mmap(os.open(\"file\", os.O_RDWR), 0)[:2] = b\"XX\""'
    equals "$(cached 'cat file') $(<file) $(changes)" 'one one '
}

revokes_content() {
    rules '{}'
    start_shell -s s --draft --io cached
    in_shell 'echo secret >own; exec 4<key 5<own 6>>file; cat key own' >/dev/null
    gives "$(ways read key)" secret
    rules '{deny: [key], hide: [own], read-only: [file]}'
    sbx reload
    for script in 'cat <&4' 'cat <&5' 'echo two >&6'; do
        run ! in_shell "$script"
        lacks "$output" secret
    done
    gives "$(ways read key); cat file" $'refused\none'
    rules '{}'
    sbx reload
    gives 'echo two >&6; cat key own file' $'secret\nsecret\none\ntwo'
    end_shell
}

@test "a reload takes cached content away from files that are open, and gives it back" {
    echo secret >key
    for_each_user revokes_content
}

@test "--hide and --show hold for one run, whatever an earlier one has cached" {
    echo secret | tee key >.env
    equals "$(cached --show .env 'cat .env key' | xargs)" 'secret secret'
    run -1 cached -q --hide key 'cat .env key'
    lacks "$output" secret
    equals "$(cached 'cat key')" secret
}

shows_the_hosts_edits() {
    local change name
    start_shell -s s --draft --io cached --read "$T/work/lent"
    for name in file "$T/work/lent/file"; do
        gives "cat $name" one
        for change in 'touch -r $0 $T/time; echo two 1<>$0; touch -r $T/time $0' \
            'seq 3000 >>$0' 'truncate -s 2 $0' 'echo three >$0.new; mv $0.new $0'; do
            bash -c "$change" "$name"
            sbx sync
            gives "cksum <$name" "$(cksum <"$name")"
        done
        echo later >"$name"
        wait_for gives "cat $name" later 2>/dev/null
    done
    end_shell
}

@test "the host's edits show: in place, longer, shorter and by rename" {
    mkdir ../lent
    cp file ../lent
    for_each_user shows_the_hosts_edits
}

@test "an ordinary user cannot write or read what the file's mode forbids" {
    as_ordinary_user
    cached 'echo one | tee fixed >closed; chmod 444 fixed; chmod 0 closed; test ! -w fixed'
    run ! cached 'echo two >fixed'
    run ! cached 'echo two >>fixed'
    run ! cached 'cat closed'
    equals "$(cached 'chmod 600 closed; cat fixed closed' | xargs)" 'one one'
}

COUNT='python3 -c "import sqlite3
db = sqlite3.connect(\"db\", timeout=120, isolation_level=None)
db.execute(\"PRAGMA synchronous=OFF\")
for _ in range(100):
    db.execute(\"BEGIN IMMEDIATE\")
    (last,) = db.execute(\"SELECT max(n) FROM counts\").fetchone()
    db.execute(\"INSERT INTO counts VALUES (?, randomblob(500))\", (last + 1,))
    db.execute(\"COMMIT\")"'

shares_a_database() {
    local check='SELECT count(*), max(n) FROM counts; PRAGMA integrity_check'
    start_shell -s s --draft --io cached
    in_shell 'exec 4<file; flock 4'
    run -1 sbx run -s s -- flock -n file true
    sbx run -s s -- bash -c "$COUNT" 3>&- &
    in_shell "$COUNT & $COUNT && wait \$!"
    wait $!
    gives "sqlite3 db '$check'" $'301|300\nok'
    end_shell
    sbx run -s s -- flock -n file true
    sbx apply s
    equals "$(sbx run -- sqlite3 db "$check")" $'301|300\nok'
}

@test "two processes and two runs of a session share locks, and a database in WAL mode" {
    sqlite3 db 'PRAGMA journal_mode=WAL; CREATE TABLE counts (n, filler); INSERT INTO counts VALUES (0, 0)'
    for_each_user shares_a_database
}

works_with_git() {
    local head
    head=$(git -c safe.directory="$PWD" rev-parse HEAD)
    run -0 --separate-stderr cached --read "$T/work/library" 'git status --porcelain
        git switch -qc topic; echo two >file; git stash -q; git stash pop -q; git commit -qam second
        git branch -qu main; git remote add origin https://example.invalid/a
        git switch -q main; cat file; git switch -q topic; cat file
        git -c protocol.file.allow=always submodule -q update --init; cat lib/file
        git gc -q; git fsck --no-dangling; git status --porcelain; git config branch.topic.merge'
    equals "$(xargs <<<"$output")" 'one two one refs/heads/main'
    lacks "$stderr" 'not allowed'
    run ! cached 'git config core.fsmonitor evil'
    run ! cached 'echo "[core] fsmonitor = evil" >>.git/config'
    run ! cached 'echo "gitdir: /tmp" >lib/.git'
    lacks "$(cached 'cat .git/config lib/.git')" evil
    equals "$(cached 'git -C lib status --porcelain; git log -1 --format=%s')" second
    # The draft has pinned itself, so the host's commit does not show.
    "${user[@]}" git commit -q --allow-empty -m host
    equals "$(cached -q 'git rev-parse main')" "$head"
    sbx apply --branch taken --from topic s
    equals "$("${user[@]}" git show taken:file) $(<.env.test)" 'two secret'
}

@test "git commits, switches, configures and clones submodules beside a tracked secret" {
    (mkdir ../library && cd ../library && make_repository)
    git -c protocol.file.allow=always submodule -q add "$T/work/library" lib
    echo secret >.env.test
    git add -A && git commit -qm more
    git submodule -q deinit lib && rm -rf .git/modules
    touch -r .env.test .git/index
    for_each_user works_with_git
}

follows_the_owner() {
    start_shell -s s --pin --io cached
    in_shell 'echo two >file; echo new >new; sbxfs checkpoint first' >/dev/null
    gives 'echo three 1<>file; rm new; echo late >late; cat file late' $'three\nlate'
    sbx rewind s first
    gives 'cat file new; ls' $'two\nnew\nfile\nnew'
    sbx discard s new
    gives 'ls' file
    sbx apply s
    gives 'cat file; echo four >>file' two
    equals "$(<file)" two
    end_shell
    equals "$(cached 'cat file' | xargs)" 'two four'
    sbx discard s
    equals "$(cached 'cat file; echo five >file')" two
    sbx rewind s first
    equals "$(cached 'cat file new' | xargs)" 'two new'
}

@test "checkpoints, rewind, discard and apply show during a run and between runs" {
    for_each_user follows_the_owner
}

@test "a checkpoint and an apply take in a store through a mapping that has ended" {
    local store='python3 -Sc "
import mmap, os, sys
mmap.mmap(os.open(\"file\", os.O_RDWR), 0)[:3] = sys.argv[1].encode()"'
    start_shell -s s --pin --io cached
    in_shell "$store two; sbxfs checkpoint first; $store six" >/dev/null
    sbxfs rewind s first
    gives "cat file; $store ten" two
    sbxfs apply s
    equals "$(<file)" ten
}

@test "the disk limit and a private mount's size hold" {
    policy <<'YAML'
mounts:
  /w: {source: ./project, access: write}
  /own: {type: private, access: write, size: 1M}
profiles: {default: {limits: {disk: 4M}}}
YAML
    truncate -s 64M large
    equals "$(io_of '/w /own' -s s --draft --io cached)" 'cached cached'
    run -1 cached 'head -c 2M /dev/zero >/own/file'
    contains "$output" 'No space left'
    for script in 'head -c 8M /dev/zero >big' 'echo >>large'; do
        run -1 cached "rm -f /own/file big; $script"
        contains "$output" 'quota exceeded'
    done
    run cached 'python3 -Sc "
import mmap, os
fd = os.open(\"big\", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 32 << 20)
mmap.mmap(fd, 0)[:] = b\"x\" * (32 << 20)"'
    (($(du -sk "$SBXFS_STATE_DIR"/*/sessions | cut -f 1) < 5000))
    cached 'rm -f big; for i in 1 2 3 4; do head -c 3M /dev/zero >big; rm big; done'
}

@test "a command goes on with its open files when the sidecar is killed" {
    start_shell -s s --draft --io cached
    in_shell 'exec 4>>file; echo two >&4'
    crash_sidecar
    gives 'echo three >&4; git commit -qam second; git show HEAD:file' $'one\ntwo\nthree'
    end_shell
    equals "$(changes)" 'M file'
}

@test "runs with cached and direct I/O take turns, and see each other's changes" {
    local io count=0
    for io in cached direct cached cached direct direct cached; do
        run -0 sbxfs run -s s --draft --io "$io" -- sh -c 'wc -l <file; echo more >>file'
        equals "$output" $((count += 1))
        wait_for has_connections "$([[ $io == cached ]] && echo 2 || echo 1)"
    done
}

@test "an export takes the draft's files, and leaves out those that may not be read" {
    mkdir out
    echo secret >out/denied
    touch out/denied-empty
    rules '{deny: [denied*]}'
    run -0 --separate-stderr cached 'echo built >out/made; touch out/empty; sbxfs export $PWD/out'
    contains "$output" out/made
    contains "$output" out/empty
    lacks "$output" denied
    run ! cached 'sbxfs export $PWD/out/denied'
    contains "$output" 'the session may not read it'
}
