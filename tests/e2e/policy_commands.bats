# init, check and why, the example policies and the schema.
load common

two_mounts() {
    mkdir a b
    policy <<'YAML'
mounts:
  /a: {source: a, access: write}
  /b: {source: b}
rules:
  hide: [".env*", "!.env.example"]
  deny: [/a/secrets/]
  ask: [/a/deploy/]
profiles:
  default: {}
  agent:
    allow: [/a]
YAML
}

@test "the starter policy is valid, also with its suggestions switched on" {
    sbxfs init >policy.yaml
    run -0 sbxfs check --strict policy.yaml
    equals "$output" "policy.yaml: valid"
    run -1 sbxfs why -p policy.yaml .env
    sed -E -i 's/^  # (\/|hide|read-only|deny|ask)/  \1/; s/^# (extends|system|profiles|  +[a-z]+:)/\1/' policy.yaml
    sed -i 's|/srv/data|/usr/share|; s|/opt/toolchain|/usr|' policy.yaml
    run -0 sbxfs check --strict policy.yaml
    run -1 sbxfs why -p policy.yaml --profile reviewer --write /project/x
    run -1 sbxfs why -p policy.yaml /project/secrets/x
}

@test "the schema, the parser, the manual and the examples agree" {
    sbxfs init >starter.yaml
    python3 "$BATS_TEST_DIRNAME/policy_schema.py" "$SBXFS_SOURCE/policy/policy.schema.json" \
        "$SBXFS_SOURCE/man/sbxfs-policy.5.scd" starter.yaml "$SBXFS_SOURCE"/policy/*.yaml
}

@test "check gives an error's position in the form that editors follow" {
    printf 'mounts:\n  /a:\n    source: .\n    acess: write\n' >bad.yaml
    run -1 --separate-stderr sbxfs check bad.yaml
    equals "$stderr" 'bad.yaml:4:5: unknown key "acess"; did you mean "access"?'
    equals "$output" ""
    run -1 sbxfs check --json bad.yaml
    contains "$output" '{"valid":false,"error":"bad.yaml:4:5: unknown key'
    run -1 sbxfs check missing.yaml
    contains "$output" "cannot read the policy missing.yaml: No such file"
    run -2 sbxfs check
    [[ ! -e $SBXFS_STATE_DIR ]]
}

@test "check warns of a hidden or denied file that git tracks" {
    two_mounts
    mkdir a/secrets
    touch a/.env a/.env.test a/.env.example a/secrets/key
    git -C a init -q
    sed -i 's/source: a, access: write/source: a/' policy.yaml
    run -0 sbxfs check --strict policy.yaml
    git -C a add .env.test .env.example secrets
    run -0 --separate-stderr sbxfs check policy.yaml
    contains "$stderr" "policy.yaml:5: warning: /a/.env.test is hidden, but git tracks it"
    contains "$stderr" "policy.yaml:6: warning: /a/secrets/key is denied, but git tracks it"
    equals "$output" "policy.yaml: valid, with 2 warnings"
    run -1 sbxfs check --strict policy.yaml

    # The repository may also lie around the source.
    git init -q && touch b/.env && git add b/.env
    run -0 sbxfs check --json policy.yaml
    contains "$output" '{"line":5,"message":"/b/.env is hidden, but git tracks it'
}

@test "check warns of a hard link that gets round a rule, and of no other" {
    two_mounts
    mkdir a/secrets a/deploy
    touch a/.env a/secrets/key a/deploy/run a/plain
    ln a/.env a/secrets/env && ln a/plain a/plain2 && ln a/deploy/run b/run
    run -0 sbxfs check --strict policy.yaml
    ln a/.env $'b/co\npy' && ln a/secrets/key a/key && ln a/deploy/run a/run
    run -0 sbxfs check policy.yaml
    contains "$output" '/a/.env is hidden, but /b/co\npy is a hard link to it'
    contains "$output" "/a/secrets/key is denied, but /a/key is a hard link to it"
    contains "$output" "/a/run is a hard link to it, which a session can change"
}

@test "check warns of a source that a second mount exposes" {
    mkdir -p a/out
    policy <<<'mounts: {/a: {source: a}, /a/out: {source: a/out, access: write}}'
    run -0 sbxfs check --strict
    policy <<<'mounts: {/a: {source: a}, /out: {source: a/out}, /same: {source: ./a/}}'
    run -0 sbxfs check
    contains "$output" "warning: mount /out exposes the same source as /a/out"
    contains "$output" "warning: mount /same exposes the same source as /a;"
}

@test "check warns of a rule that is in no mount, and of a missing credential" {
    policy <<'YAML'
mounts: {/project: {source: .}}
rules: {deny: [/secrets/, /project/secrets/, "/*/key"]}
credentials: {forge: {file: token, env: TOKEN}}
YAML
    run -0 sbxfs check policy.yaml
    contains "$output" 'policy.yaml:2: warning: the rule "/secrets/" matches nothing'
    contains "$output" "credential forge: cannot read $PWD/token"
    contains "$output" "with 2 warnings"
}

@test "why gives the verdict, the line behind it and an exit code" {
    two_mounts
    run -0 sbxfs why --write /a/new
    equals "${lines[0]}" "write /a/new: allowed: session default may write to mount /a"
    equals "${lines[1]}" "$PWD/policy.yaml:2: /a: {source: a, access: write}"
    run -0 sbxfs why /b/f
    run -1 sbxfs why --write /b/f
    contains "$output" "mount /b is read-only"
    run -1 sbxfs why -s agent /b/f
    contains "$output" "not allowed: session agent may not use mount /b"
    run -1 sbxfs why /a/x/.env.local
    contains "$output" "policy.yaml:5: hide:"
    run -0 sbxfs why /a/deploy/run
    run -1 sbxfs why --write /a/deploy/run
    contains "$output" "sbxfs request /a/deploy/run"
    run -0 sbxfs why /a/secrets
    run -1 sbxfs why --json /a/secrets/
    contains "$output" '"allowed":false,"verdict":"deny"'
    contains "$output" '"line":6'
    run -1 sbxfs why --profile nobody /a
    contains "$output" "default, agent"
    run -2 sbxfs why
}

@test "why takes host paths, and follows symlinks as a sandbox would" {
    two_mounts
    mkdir a/secrets
    ln -s secrets/key a/link && ln -s /a/open b/link && ln -s /etc/shadow a/out
    run -1 sbxfs why a/secrets
    contains "$output" "read /a/secrets: not allowed"
    run -0 sbxfs why "$PWD/b/f"
    contains "$output" "read /b/f: allowed"
    run -1 sbxfs why /a/link
    contains "$output" "read /a/link -> /a/secrets/key: not allowed"
    run -1 sbxfs why /a/out
    contains "$output" "in no mount"
    run -0 sbxfs why --write /b/link
    run -1 sbxfs why -s agent /b/link
    run -1 sbxfs why $'/a/x\e[2J\n/.env'
    equals "${lines[0]}" 'read /a/x\x1b[2J\n/.env: not allowed: hidden by the rule ".env*"'
}

@test "why folds case just where the source does" {
    mkdir plain folding
    touch plain/key
    rclone mount --config /dev/null --vfs-case-insensitive plain folding 3>&- &
    wait_for mountpoint -q folding
    policy <<<'{mounts: {/plain: {source: plain}, /folding: {source: folding}}, rules: {deny: key}}'
    run -0 sbxfs why /plain/KEY
    run -1 sbxfs why /folding/KEY
    contains "$output" 'denied by the rule "key"'
}

@test "a policy file in the current directory is not picked up by itself" {
    echo 'mounts: {/: {source: /}}' | tee policy.yaml sbxfs.yaml .sbxfs.yaml >/dev/null
    run -0 sbxfs why --json --write file
    contains "$output" "\"path\":\"$PWD/file\""
    contains "$output" '"policy":null'
}
