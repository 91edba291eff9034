# `learn`: the recorded work passes again under the printed profile, and other work does not.
load common

setup() {
    common_setup
    mkdir -p a/src a/docs b
    echo one >a/src/one && echo two >a/src/two && echo doc >a/docs/doc && echo secret >b/secret
    mounts="mounts: {/a: {source: $PWD/a, access: write}, /b: {source: $PWD/b, access: write}}"
    policy <<<"$mounts"
}

record() { sbxfs run -s work --learn -C /a -- sh -ec "$1"; }

# Prints the allowlist, and makes the profile that of later commands.
adopt() {
    { echo "$mounts" && sbxfs learn work; } >learned.yaml
    sbxfs learn --json work | python3 -c 'import json, sys
for path, access in json.load(sys.stdin)["profiles"]["default"]["allow"].items(): print(path, access)'
}

again() { sbxfs run -p learned.yaml -C /a -- sh -ec "$1"; }

@test "a learned profile names the files that were used, and no others" {
    work='cat src/one >out; ls docs; test -s src/two; test ! -e docs/missing'
    record "$work"
    equals "$(adopt)" $'/a/docs list\n/a/out write\n/a/src/one read'
    rm a/out
    run -0 again "$work"
    equals "$output" doc
    equals "$(cat a/out)" one
    for other in 'cat src/two' 'cat docs/doc' 'echo >src/one' 'touch new' 'ls /b'; do
        run ! again "$other"
    done
}

@test "a directory stands in for its files if all were read, or a temporary one came and went" {
    work='grep -r o src; sed -i s/doc/new/ docs/doc; echo x >/b/secret.lock; mv /b/secret.lock /b/secret'
    record "$work"
    equals "$(adopt)" $'/a/docs write\n/a/src read\n/b/secret write\n/b/secret.lock write'
    again "$work"
}

@test "a build and a commit pass again, under a whole policy learned from the built-in one" {
    unset SBXFS_POLICY
    cd a
    echo 'int main(void) { return 0; }' >src/main.c
    printf 'main: src/main.c\n\tcc -o main src/main.c\n' >Makefile
    git init -q && git add . && git commit -qm first
    echo secret | tee .env >private
    # shellcheck disable=SC2016
    work='make -s && ./main && echo $$ $(date +%N) >src/one && git add src/one && git commit -qm more'
    touch -d yesterday Makefile src/* docs/* && git update-index -q --refresh
    sbxfs run --learn -- sh -c "$work"
    sbxfs learn default >../learned.yaml
    rm main
    export SBXFS_POLICY=../learned.yaml
    run -0 sbxfs run -- sh -c "$work"
    equals "$(git rev-list --count HEAD)" 3
    for other in 'cat private' 'cat .env' 'touch .git/hooks/x' 'echo >>.git/config' 'rm docs/doc'; do
        run ! sbxfs run -- sh -c "$other"
    done
}

@test "reads that the kernel had cached before --learn are learned too" {
    ln -s src/one a/link
    work='cat link; test -f docs/doc'
    sbxfs run -s work -C /a -- sh -ec "$work"
    run -1 sbxfs learn work
    contains "$output" "sbxfs run -s work --learn"
    record "$work"
    equals "$(adopt)" $'/a/docs list\n/a/link read\n/a/src/one read'
    again "$work"
    run -1 sbxfs learn nobody
    contains "$output" "there is no session nobody"
}

@test "a learned profile keeps the old one's rules, settings and exceptions" {
    policy <<YAML
$mounts
profiles:
  default:
    allow: {/a: write, /a/docs: read, /b: read}
    rules: {hide: ["*o", "!no"]}
    exec: true
    env: {set: {WORD: "null", LINES: "a\nb"}}
    limits: {timeout: 90s, file-size: 1536K}
YAML
    # shellcheck disable=SC2016
    work='rm "$(mktemp -p .)"; ls src; echo "$WORD $LINES"; cat /b/missing 2>/dev/null || true'
    run -0 record "$work"
    equals "$(adopt)" $'/a write\n/a/docs read\n/b list'
    equals "$(again "$work")" $'one\nnull a\nb'
    contains "$(cat learned.yaml)" $'exec: false'
    contains "$(cat learned.yaml)" $'timeout: 90s\n      file-size: 1536K'
}

@test "names that a session chooses stay names in a learned profile" {
    cat >a/script <<'SH'
for name in 'x: write' '#y' '*' "$(printf 'a\n/b: write')" "$(printf '\033[2J\342\200\256')" é; do
    echo >"$(printf %s "$name" | tr / _)"
done
echo >"docs/$(printf '\377')"
SH
    record 'sh -e script'
    adopt >/dev/null
    run -1 grep -P '[^\x20-\x7e]' learned.yaml
    again 'sh -e script'
    run ! again 'cat src/one'
    run ! again 'cat /b/secret'
}

@test "too many files to name give way to their directories" {
    mkdir a/many
    (cd a/many && seq 5002 | xargs touch)
    work='cat src/one; cd many; seq 5001 | xargs cat'
    record "$work"
    run -0 --separate-stderr adopt
    equals "$output" $'/a/many read\n/a/src/one read'
    contains "$stderr" "directories stand in"
}

@test "a closed session's work is not learned by a new one of its name" {
    record 'cat /b/secret'
    sbxfs close work
    record 'cat src/one'
    equals "$(adopt)" '/a/src/one read'
}

@test "a learned network list has the hosts that were reached" {
    python3 -m http.server -b 127.0.0.1 -d b 18471 >/dev/null 2>&1 3>&- &
    wait_for curl -sfo /dev/null http://127.0.0.1:18471/
    policy <<<"$mounts"$'\nprofiles: {default: {network: [127.0.0.1, unused.invalid]}}'
    work='curl -sf --noproxy "" http://127.0.0.1:18471/secret'
    record "$work"
    adopt
    contains "$(cat learned.yaml)" $'network:\n    - 127.0.0.1:18471'
    lacks "$(cat learned.yaml)" unused
    equals "$(again "$work")" secret
}

@test "why answers for a session's own allowlist and approvals" {
    policy <<<"$mounts"$'\nrules: {ask: [/a/docs/]}'
    run -1 sbxfs run -s work --allow /a -- touch /a/docs/doc
    run -0 sbxfs why /b/secret
    run -1 sbxfs why -s work /b/secret
    run -1 sbxfs why -s work --write /a/docs/doc
    sbxfs approve "$(sbxfs pending --json | grep -oP '"question":\K\d+')"
    run -0 sbxfs why -s work --write /a/docs/doc
    contains "$output" "the owner approved it"
    run -1 sbxfs why --write /a/docs/doc
}
