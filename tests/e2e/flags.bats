# --hide, --show, --with and --save.
load settings

# Starts a run that waits for the file `go`, and then prints what it can read.
start_waiting() {
    rm -f started go
    sbxfs run -q "$@" -- sh -c \
        ': >started; until [ -e go ]; do sleep 0.02; done; cat .env key.pem 2>/dev/null; :' \
        >"$T/seen" 3>&- &
    waiting=$!
    wait_for test -e started
}
end_waiting() { touch go && wait "$waiting"; }

exec_in() {
    sbxfs ctl "$(jq -nc --arg s "$1" --arg c "$2" '{op: "exec", session: $s, argv: ["sh", "-c", $c]}')" |
        jq -j .result.stdout
}

@test "--hide, --show and --with hold for one run, whatever the kernel has cached" {
    local all=(.env .envrc key.pem notes.txt)
    inside 'echo kept >~/file'
    for _ in 1 2; do
        equals "$(readable "${all[@]}")" ".envrc key.pem notes.txt"
        equals "$(readable --show=.env --hide='*.pem' "${all[@]}")" ".env .envrc notes.txt"
        equals "$(exec_in default 'cat .env key.pem')" key
        equals "$(readable --with=secrets "${all[@]}")" "key.pem notes.txt"
        equals "$(readable --with=secrets --show=.envrc "${all[@]}")" ".envrc key.pem notes.txt"
    done
    equals "$(inside --hide '*.pem' 'ls; cat ~/file')" $'notes.txt\nkept'
    run ! inside --hide '*.pem' 'echo lost >key.pem'
    equals "$(cat key.pem)" key
}

@test "a run's --hide has ended for whatever uses the session next" {
    mkdir "$T/mnt"
    hides() { equals "$(readable --hide=key.pem key.pem notes.txt)" notes.txt; }
    hides
    hides
    equals "$(exec_in default 'cat key.pem')" key
    hides
    equals "$(unshare --mount sbxfs run -- cat key.pem)" key
    hides
    kill -9 "$(sbxfs status --json | jq .sidecar.pid)"
    wait_for sbxfs sync
    equals "$(readable key.pem)" key.pem
    hides
    mount.fuse.sbxfs "$PWD" "$T/mnt"
    equals "$(cat "$T/mnt/key.pem")" key
    umount "$T/mnt"
}

@test "a mount that has joined a run loses its --hide when the run ends" {
    mkdir "$T/mnt"
    start_waiting --hide key.pem
    mount.fuse.sbxfs "$PWD" "$T/mnt"
    [[ ! -e $T/mnt/key.pem ]]
    end_waiting
    wait_for test -e "$T/mnt/key.pem"
    umount "$T/mnt"
}

@test "the flags work for an ordinary user, with and without a draft" {
    give_to_user
    for draft in --quiet --draft --pin; do
        run -0 as_user sbxfs run "$draft" --show .env --hide ./notes.txt --hide '*.pem' -- sh -c \
            'cat .env notes.txt key.pem 2>/dev/null; GIT_OPTIONAL_LOCKS=0 git status --porcelain -uno'
        equals "${lines[0]}" env
        lacks "$output" $'\nnotes'
        lacks "$output" $'\nkey'
        lacks "$output" " D "
    done
}

@test "git does not commit the deletion of a tracked file that a flag or the config hides" {
    mkdir docs && echo plan >docs/plan && git add . && git commit -qm all
    config <<<'rules: {hide: ["*.pem"]}'
    inside --with secrets --hide docs/ 'echo more >>notes.txt; git add -A; git commit -qam more'
    equals "$(git show --format= --name-status)" $'M\tnotes.txt'
    equals "$(readable --with=secrets --hide=docs/ docs/plan .npmrc key.pem .env)" ""
    inside --show .env 'echo more >>.env; git commit -qam env'
    equals "$(git show HEAD:.env)" $'env\nmore'
}

@test "a draft's change to a shown secret is reviewed and applied like any other" {
    inside -s job --pin --show .env 'echo more >>.env'
    equals "$(readable --session=job .env notes.txt)" notes.txt
    equals "$(sbxfs diff --name-status job)" $'M\t.env'
    equals "$(cat .env)" env
    sbxfs apply job
    equals "$(cat .env)" $'env\nmore'
}

@test "a snapshot holds nothing that the run's flags hide" {
    echo unmistakable >key.pem
    inside -s job --pin --hide '*.pem' true
    sbxfs stop
    run -1 grep -r unmistakable "$SBXFS_STATE_DIR"
    inside -s other --pin true
    sbxfs stop
    grep -rq unmistakable "$SBXFS_STATE_DIR"
}

@test "a pattern from ./ is anchored at the current directory, and covers a symlink's target" {
    mkdir -p 'a[1]/sub' && touch 'a[1]/file' 'a[1]/sub/file' && ln -s ../key.pem 'a[1]/link'
    cd 'a[1]'
    equals "$(readable --hide=./file --hide=./link file sub/file ../key.pem)" sub/file
    policy <<<'mounts: {/p: {source: .}}'
    equals "$(readable --hide=../key.pem /p/key.pem /p/notes.txt)" /p/notes.txt
}

@test "a flag that could have no effect is refused, and the message says why" {
    mkdir .aws && echo aws >.aws/config
    run -2 inside --hide /key.pem true
    contains "$output" "write ./key.pem"
    run -2 inside --hide 'a[' true
    run -2 inside --hide '' true
    run -2 inside --with secret true
    contains "$output" secrets
    run -125 inside --show .aws/config true
    contains "$output" "only if that is shown too"
    equals "$(readable --show=.aws/ .aws/config)" .aws/config
    config <<<'rules: {hide: [.env]}'
    run -125 inside --show .env true
    contains "$output" 'hidden by the rule ".env"'
}

@test "flags can narrow a policy file, and cannot widen it" {
    mkdir -p "${CONFIG%/*}/presets"
    echo 'hosts: [a.example]' >"${CONFIG%/*}/presets/mine.yaml"
    policy <<<'mounts: {/p: {source: ., protect: secrets}}'
    equals "$(readable --with=secrets --hide=key.pem .envrc key.pem notes.txt)" notes.txt
    run -2 inside --show .env true
    contains "$output" "cannot widen a policy file"
    run -2 inside --with mine true
    contains "$output" 'add it to `extends`'
}

@test "runs with other rules never share a session, and runs with the same rules do" {
    inside 'echo kept >~/file'
    start_waiting --show .env --hide key.pem
    run -0 sbxfs run -- sh -c 'cat .env key.pem ~/file 2>/dev/null; :'
    contains "$output" "this command has a fresh one"
    equals "${lines[*]:1}" key
    run -125 inside -s default true
    contains "$output" "in use with other rules"
    equals "$(inside --show .env --hide key.pem 'cat .env ~/file')" $'env\nkept'
    end_waiting
    equals "$(cat "$T/seen")" env
    equals "$(sbxfs sessions --json | jq -r '.items[].session')" default

    start_waiting
    equals "$(readable --show=.env .env)" .env
    end_waiting
    equals "$(cat "$T/seen")" key
}

@test "a run's rules outlast a reload and a killed sidecar, and end with a killed run" {
    start_waiting --show .env --hide key.pem
    sbxfs reload
    kill -9 "$(sbxfs status --json | jq .sidecar.pid)"
    wait_for sbxfs reload
    end_waiting
    equals "$(cat "$T/seen")" env
    equals "$(exec_in default 'cat .env key.pem')" key

    start_waiting --show .env
    kill -9 "$waiting"
    is_idle() { [[ $(sbxfs sessions --json | jq -r '.items[0].state') == idle ]]; }
    wait_for is_idle
    equals "$(exec_in default 'cat .env key.pem')" key
}

@test "--save makes a session remember its flags, until the next --save or its close" {
    mkdir "$T/data" && echo data >"$T/data/file"
    local files=(.env key.pem "$T/data/file")
    inside -s job --draft --show .env --hide ./key.pem --read ../data --env CI --save true
    sbxfs stop
    equals "$(readable --session=job "${files[@]}")" ".env $T/data/file"
    equals "$(readable --session=job --hide=notes.txt .env notes.txt)" .env
    equals "$(CI=later inside -s job 'echo $CI')" later
    equals "$(exec_in job 'cat .env key.pem')" env
    run -1 sbxfs why -s job key.pem
    contains "$(sbxfs sessions)" "saved: --show=.env --hide=$PWD/key.pem --read=$T/data --env=CI"
    equals "$(readable "${files[@]}")" key.pem

    sbxfs fork job copy
    equals "$(readable --session=copy "${files[@]}")" ".env $T/data/file"
    rm -r "$T/data"
    run -125 inside -s job true
    contains "$output" "--save replaces its flags"
    inside -s job --save true
    equals "$(readable --session=job "${files[@]}")" key.pem
    sbxfs close --force copy
    equals "$(readable --session=copy "${files[@]}")" key.pem
}

@test "--save stores no variable's value, and says what it has left out" {
    TOKEN=first-secret run -0 sbxfs run -s job --env TOKEN --env OTHER=second-secret --save -- true
    contains "$output" "--env OTHER=... is not saved"
    sbxfs stop
    run -1 grep -r -e first-secret -e second-secret "$SBXFS_STATE_DIR"
    equals "$(TOKEN=new inside -s job 'echo "$TOKEN ${OTHER:-unset}"')" "new unset"
}

@test "a saved network adds to a list of hosts, and gives way to none" {
    inside -s job --net a.example --save true
    local probe='for h in a b c; do curl -s http://$h.example/; done | grep "list does not" | cut -c8 | xargs'
    equals "$(inside -s job --net b.example "$probe")" c
    equals "$(inside -s job --net none 'echo "${http_proxy:-none}"')" none
}

@test "mcp takes the flags, and they hold for the commands that it runs" {
    run -0 sbxfs mcp --show .env --hide key.pem <<'JSON'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"cat .env key.pem"}}}
JSON
    contains "$output" 'env\n[stderr]\ncat: key.pem: No such file'
}

@test "a pattern may start with ~, and name what the config or the saved flags bring" {
    mkdir "$HOME/data" .aws && touch "$HOME/data/"{open,a.key} .aws/config
    local files=("$HOME/data/"{open,a.key})
    equals "$(readable --read="$HOME/data" --hide='~/data/*.key' "${files[@]}")" "${files[0]}"
    inside -s job --read "$HOME/data" --show .aws/ --save true
    equals "$(readable --session=job --hide="${files[1]}" "${files[@]}")" "${files[0]}"
    inside -s job --show .aws/config true
    config <<<'read: [~/data]'
    equals "$(readable --hide="${files[1]}" "${files[@]}")" "${files[0]}"
}

@test "the saved rules of exec follow a preset that has changed, from the next run on" {
    mkdir -p "${CONFIG%/*}/presets"
    echo 'rules: {hide: [notes.txt]}' >"${CONFIG%/*}/presets/mine.yaml"
    inside -s job --with mine --save true
    echo 'rules: {hide: [key.pem]}' >"${CONFIG%/*}/presets/mine.yaml"
    inside -s job true
    equals "$(exec_in job 'cat key.pem notes.txt')" notes
}

@test "the denial of a tracked file that a flag hides does not blame the built-in policy" {
    run -1 sbxfs run --hide notes.txt cat notes.txt
    contains "$output" "a rule hides it"
    contains "$output" "without that --hide"
    lacks "$output" built-in
}

@test "a run's --show reaches no exec or mount from outside the run" {
    mkdir "$T/mnt"
    start_waiting --show .env
    run sbxfs ctl '{"op": "exec", "argv": ["cat", ".env"]}'
    equals "$(jq -r .error.code <<<"$output")" session_conflict
    run ! mount.fuse.sbxfs "$PWD" "$T/mnt"
    contains "$output" "--show"
    end_waiting
    equals "$(exec_in default 'cat .env key.pem')" key
    inside --show .env --save true
    start_waiting --hide key.pem
    equals "$(exec_in default 'cat .env key.pem')" env
    end_waiting
}
