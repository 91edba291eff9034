# What a refusal says. A test follows the hint, to show that it works.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

# usage: advised SED-PATTERN   Prints the part of the last `run`'s hint that is in \( \).
advised() { sed -n "s/^\(sbxfs: \)\?hint: $1\$/\2/p" <<<"$output" | grep .; }
# usage: pasted FLAGS SCRIPT   A shell reads FLAGS, as if they were pasted.
pasted() { eval "sbxfs run $1 -- sh -ec \"\$2\""; }
# usage: exec_script SCRIPT   Prints the result of an exec.
exec_script() { jq -nc --arg s "$1" '{op: "exec", argv: ["sh", "-c", $s]}' | sbxfs ctl | jq -c .result; }
# usage: mcp_script SCRIPT   Prints what the tool `run` answers.
mcp_script() {
    jq -nc --arg s "$1" '{jsonrpc: "2.0", id: 1, method: "tools/call",
        params: {name: "run", arguments: {command: $s}}}' | sbxfs mcp | jq -r '.result.content[0].text'
}

# usage: two_mounts B-SETTINGS PROFILE [LINE]
two_mounts() {
    mkdir -p a b
    policy <<END
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, $1}
profiles:
  default: {exec: true, $2}
${3-}
END
}

ODD='it'\''s "$(touch pwned)" \*=[x]'

@test "a hint is the same after run, in exec, mcp, why, watch, the log and the session's denials" {
    two_mounts 'access: read' ''
    hint='set `access: write` on mount /b in the policy'
    run -1 sbxfs run touch /b/new
    equals "${lines[-1]}" "sbxfs: hint: $hint"
    equals "$(exec_script 'touch /b/new' | jq -r '.denials[0] | .reason, .hint')" \
        "not allowed: mount /b is read-only"$'\n'"$hint"
    contains "$(mcp_script 'touch /b/new')" "[hint: $hint]"
    run -1 sbxfs why --write /b/new
    equals "${lines[-1]}" "hint: $hint"
    equals "$(sbxfs why --json --write /b/new | jq -r .hint)" "$hint"
    equals "$(sbxfs why --json /b/new | jq .hint)" null
    contains "$(sbxfs run cat /.sbx/denials)" "; hint: $hint"
    sbxfs watch </dev/null >watched 3>&- &
    started+=($!)
    is_watched() { ! sbxfs run -q touch /b/new$RANDOM 2>/dev/null && grep -qF "; hint: $hint" watched; }
    wait_for is_watched
    kill $! && { wait $! || true; }
    sbxfs stop
    contains "$(sbxfs log --denied)" "; hint: $hint"
    equals "$(sbxfs log --denied --json | jq -r .hint | sort -u)" "$hint"
    [[ ! -e b/new ]]
    two_mounts 'access: write' ''
    sbxfs run touch /b/new
}

@test "the hints for an allowlist work when pasted, whatever the name" {
    two_mounts 'access: write' 'allow: {/a: read}'
    echo text >"b/$ODD"
    run -1 sbxfs run cat "/b/$ODD"
    two_mounts 'access: write' "allow: {/a: read, $(advised 'put \(.*\) under `allow` in profile default')}"
    equals "$(sbxfs run cat "/b/$ODD")" text

    run -1 sbxfs run --allow /a cat "/b/$ODD"
    flags=$(advised 'start a new session that also has \(.*\)')
    equals "$(ODD=$ODD pasted "--env ODD --allow /a $flags" 'cat "/b/$ODD"')" text
    [[ ! -e pwned ]]
    touch $'b/new\nline'
    run -1 sbxfs run cat $'/b/new\nline'
    equals "$(advised 'put \(.*\) under .*')" '"PATH": read'
}

@test "a hint names every setting that stands in the way" {
    two_mounts 'access: read' 'allow: {/b: read}' 'rules: {read-only: ["*.lock"]}'
    run -1 sbxfs run --allow /b=read touch /b/x.lock
    contains "$output" 'hint: set `access: write` on mount /b in the policy, and put "/b": write'
    contains "$output" '--allow /b=write, and remove "*.lock" from `read-only` on line 6 of the policy'
    [[ ! -e b/x.lock ]]
    two_mounts 'access: write' 'allow: {/b: write}'
    sbxfs run --allow /b=write touch /b/x.lock
}

@test "under the built-in policy the hints name flags, and an ordinary user can paste them" {
    mkdir "$T/$ODD"
    give_to_user
    sbxfs() { as_user sbxfs "$@"; }
    run -1 sbxfs why "$T/$ODD"
    run -1 pasted "$(advised 'add \(.*\), or list it under `read` in .*')" "cd $T/it*; touch new"
    [[ ! -e $T/$ODD/new ]]
    pasted "$(advised 'use \(.*\) in place of --read, .*')" "cd $T/it*; touch new"
    [[ -e $T/$ODD/new && ! -e pwned ]]
}

@test "the hint for a built-in secret shows that file and no other, as a flag or as a key" {
    mkdir -p "$ODD/.ssh"
    echo key | tee "$ODD/.ssh/id_rsa" .env.tracked >.env.other
    echo example >.env.example
    git init -q . && git add .env.tracked
    run -1 sbxfs run cp .env.example .env
    [[ ! -e .env ]]
    pasted "$(advised 'use another name, or add \(.*\), or list it under `show` .*')" \
        'cp .env.example .env; ! test -e .env.other'
    equals "$(<.env)" example
    run -1 sbxfs run cat .env.tracked
    equals "$(pasted "$(advised 'add \(.*\), or list .*')" 'cat .env.tracked')" key
    run -1 sbxfs why "$ODD/.ssh/id_rsa"
    equals "$(pasted "$(advised 'add \(.*\), or list .*')" 'cat it*/.ssh/id_rsa')" key

    mounts='mounts: {/p: {source: ., protect: [secrets]}}'
    policy <<<"$mounts"
    run -1 sbxfs why "$ODD/.ssh/id_rsa"
    policy <<<"$mounts"$'\n'"show: [$(advised 'add \(.*\) to `show` in the policy')]"
    equals "$(inside 'cat it*/.ssh/id_rsa; ! test -e .env')" key
    [[ ! -e pwned ]]
}

@test "a hint says where a rule of the config or of a preset is, and names no file of the owner's" {
    mkdir -p ~/.config/sbxfs/presets
    printf 'with: [mine]\nrules: {deny: ["*.pem"]}\n' >~/.config/sbxfs/config.yaml
    echo 'rules: {read-only: ["*.lock"]}' >~/.config/sbxfs/presets/mine.yaml
    touch a.pem
    run -1 inside 'cat a.pem || touch a.lock'
    contains "$output" 'hint: remove "*.pem" from `deny` on line 2 of ~/.config/sbxfs/config.yaml'
    contains "$output" 'hint: remove "*.lock" from `read-only` on line 1 of the preset mine'
    lacks "$output" "$HOME"
    rm ~/.config/sbxfs/config.yaml
    inside 'cat a.pem && touch a.lock'
    run -1 sbxfs run --hide '*.key' touch a.key
    contains "$output" "hint: use another name, or a session without that --hide"
}

@test "what nothing lifts says so" {
    make_repository
    run -1 sbxfs run touch .git/hooks/pre-commit
    contains "${lines[-1]}" "hint: no flag or key lifts this"
    run -1 sbxfs run chmod u+s file
    contains "${lines[-1]}" "hint: no flag or key lifts this"
    [[ ! -e .git/hooks/pre-commit && ! -u file ]]
    sbxfs run chmod u+x file
}

@test "a quota's hint names its key" {
    mkdir a
    for size in 64K 1M; do
        policy <<END
mounts: {/m: {type: memory, size: $size, access: write}}
profiles: {default: {limits: {disk: $size, file-size: $size}}}
END
        run inside 'for dir in /m $HOME $SBXFS_OUTBOX; do head -c 99999 /dev/zero >$dir/f || true; done'
        [[ $size == 64K ]] || break
        contains "$output" "raise the mount's \`size\` in the policy"
        contains "$output" "raise \`disk\` under the profile's \`limits\`"
        contains "$output" 'raise `file-size`, '
    done
    lacks "$output" quota
}

# Prints all that a session can learn from trying to make hidden names.
creations() {
    inside -s "$1" 'cd "$DIR"; exec 2>&1; set +e; touch plain; mkdir dir
        for name in .env .ssh; do
            cp plain $name; mkdir $name; ln plain $name; ln -s plain $name; mkfifo $name
            mv -T plain $name; mv -T dir $name; cat $name; rm $name
        done
        rm -r plain dir; cat /.sbx/denials' 2>&1
}

@test "creating a hidden name is explained alike, whether or not the hidden file exists" {
    export DIR=$PWD
    inside() { sbxfs run --env DIR "${@:1:$#-1}" -- sh -ec "${*: -1}"; }
    for policy in builtin file; do
        if [[ $policy == file ]]; then
            two_mounts 'access: read' '' 'rules: {hide: [".en[v]", ".ss[h]/"]}'
            cd a
            DIR=/a
        fi
        absent=$(creations absent)
        echo secret >.env
        mkdir .ssh
        equals "$(creations present)" "$absent"
        for action in create link rename; do
            contains "$absent" "sbxfs: $action $DIR/.env: not allowed: sessions cannot use this name"
        done
        lacks "$absent" "read $DIR"
        lacks "$absent" "[v]"
        equals "$(<.env)" secret
    done
}

@test "a flood of denials takes one line, and crowds out no rare one" {
    two_mounts 'access: read' '' 'rules: {deny: [key]}'
    mkdir b/package{1..150}
    touch a/key
    script='for dir in /b/*; do mkdir $dir/__pycache__; done 2>/dev/null
        { mkdir /b/rare; cat /a/key; } 2>/dev/null; true'
    run -0 sbxfs run sh -c "$script"
    equals "$output" 'sbxfs: create /b/package1/__pycache__ and others in /b (150 times): not allowed: mount /b is read-only
sbxfs: create /b/rare: not allowed: mount /b is read-only
sbxfs: hint: set `access: write` on mount /b in the policy
sbxfs: read /a/key: not allowed: denied by the rule "key"
sbxfs: hint: remove "key" from `deny` on line 6 of the policy'
    equals "$(exec_script "$script" | jq -c '[(.denials | length), .more_denials, .denials[-2:][].path,
        (.denial_summary.denials[0] | .count, .directory)]')" '[100,52,"/b/rare","/a/key",150,"/b"]'
    equals "$(mcp_script "$script" | grep -c 'not allowed')" 3
}

@test "denials that have nothing in common are counted, and every reason still gets a line" {
    two_mounts 'access: read' '' "rules: {deny: [$(echo key{1..12},)]}"
    mkdir b/{1..20}
    touch a/key{1..12}
    run -0 inside 'exec 2>/dev/null; for i in $(seq 20); do mkdir /b/$i/new$i || true; done; cat /a/* || true'
    equals "$(grep -c 'denied by the rule' <<<"$output")" 12
    contains "${lines[-1]}" "and 19 more denials; see sbxfs log --denied -s default"
}

@test "on a terminal, a new session without a draft names the nearest draft before it runs" {
    on_terminal() { script -qec "sbxfs run $* echo ran" /dev/null </dev/null | sed 's/\r//; s/\^[@D]//'; }
    equals "$(on_terminal -s first)" ran
    equals "$(on_terminal -s feature --draft)" ran
    equals "$(on_terminal -s other --draft)" ran
    equals "$(on_terminal -s faeture)" "sbxfs: session faeture is new and has no draft, so it writes \
to the real files; did you mean the draft feature?"$'\nran'
    for flags in '-s faeture' '-s feature' '-q -s quiet' ''; do
        equals "$(on_terminal "$flags")" ran
    done
    equals "$(sbxfs run -s piped echo ran 2>&1)" ran
}

# A pipe goes to the command itself, so sbxfs reads only what goes to a file or a terminal.
logged() {
    local status=0
    "$@" >"$T/log" 2>&1 || status=$?
    cat "$T/log"
    return $status
}

@test "a program that fails to build its own sandbox is told so, wherever its output goes" {
    told='not allowed: a program cannot build a sandbox of its own inside this one'
    give_to_user
    sbxfs() { as_user sbxfs "$@"; }
    run -1 logged inside 'bwrap --ro-bind / / true; echo built'
    contains "$output" "sbxfs: start bwrap: $told"
    contains "${lines[-1]}" 'hint: no flag or key lifts this; switch off the sandbox'
    run -1 as_user env SHELL=/bin/sh script -qec 'sbxfs run sh -c "unshare -U true"' /dev/null </dev/null
    contains "$output" "sbxfs: enter a namespace: $told"
    run -1 sbxfs run unshare -U true
    contains "$output" "$told"
    contains "$(mcp_script 'seq 99999; bwrap --ro-bind / / true')" "[start bwrap: $told]"
}

@test "a refused probe is not reported if the command succeeds, nor is an unrelated failure" {
    probes='unshare -U true; touch /probe; curl -sS http://registry.invalid'
    run -0 logged sbxfs run sh -c "$probes; true"
    contains "$output" "unshare failed"
    lacks "$output" sbxfs:
    equals "$(exec_script "$probes; true" | jq -c .denials)" '[]'
    equals "$(exec_script "$probes; false" | jq -c '[.denials[].action]')" '["enter","write","connect"]'
    run -1 logged inside 'getent hosts localhost >/dev/null; false'
    equals "$output" ""
    run -1 logged sbxfs run unshare --no-such-flag
    lacks "$output" sbxfs:
}

@test "a write outside the mounts is explained" {
    run -1 logged sbxfs run mkdir "$T/out"
    contains "$output" "sbxfs: write outside the mounts: "
    [[ ! -e $T/out ]]
    mkdir "$T/out"
    DIR=$(advised 'add \(.*\), or list it .*')
    pasted "${DIR/DIR/$T/out}" "touch $T/out/file"
    [[ -e $T/out/file ]]
}
