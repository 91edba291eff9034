# Which mounts a command gets with `io: cached`.
load cached

# usage: mounts [NAME=SETTINGS]...   A policy with ./NAME at /NAME, and then the lines of $more.
mounts() {
    local each
    {
        echo mounts:
        for each; do
            mkdir -p "$T/work/${each%%=*}"
            echo "  /${each%%=*}: {source: ./${each%%=*}, ${each#*=}}"
        done
        echo "${more:-}"
    } >"$T/policy"
    policy <"$T/policy"
}

exec_io_of() {
    sbx ctl "$(jq -nc --arg c "$IO_OF" --arg p "$1" \
        '{op: "exec", session: "s", argv: ["sh", "-c", $c, "sh", $p]}')" | jq -r .result.stdout
}

@test "--io cached takes a draft and --read paths, and leaves --write paths" {
    mkdir "$T"/{r,w}
    as_ordinary_user
    run -0 io_of ". $T/r $T/w" --draft --io cached --read "$T/r" --write "$T/w"
    equals "$output" 'cached cached direct'
    equals "$(io_of ". $T/r" --draft --read "$T/r")" 'direct direct'
    run -0 --separate-stderr io_of ". $T/r" --io cached --read "$T/r"
    equals "$output" 'direct cached'
    contains "$stderr" "only the --read paths are cached, since $PWD is writable"
}

@test "--io cached takes no mount that holds a shared or checked one" {
    more='  /own: {type: private, access: write}
  /memory: {type: memory, access: write}
  /outer/memory: {type: memory, access: write}
  /draft/own: {type: private, access: write}
profiles: {default: {user: nobody}}' \
        mounts draft='access: write' ro='access: read' through='access: write, draft: false' \
        checked='io: checked' none='cache: none' outer='access: write' said='io: direct'
    equals "$(io_of '/draft /draft/own /ro /own /said' --draft --io cached)" \
        'cached cached cached cached cached'
    equals "$(io_of '/through /checked /none /memory /outer' --draft --io cached)" \
        'direct direct direct direct direct'
    equals "$(io_of '/draft /ro /own' --io cached)" 'direct cached cached'
}

@test "--io cached that can cache nothing is refused, and leaves no session or flag behind" {
    run -125 sbxfs run -s s --io cached --save -- true
    contains "$output" "$PWD is writable and the session has no draft; add --draft"
    equals "$(io_of . -s s --draft)" direct
    sbxfs run -s plain -- true
    run -125 sbxfs run -s plain --io cached -- true
    contains "$output" 'give --draft to a new session'
    run -2 sbxfs run --io checked -- true
    contains "$output" 'set io: checked on a mount'
    run -2 sbxfs run --io fast -- true
    contains "$output" 'expected direct or cached'
    mounts a='io: checked'
    run -125 sbxfs run --draft --io cached -- true
    contains "$output" '/a has io: checked; change the policy'
}

@test "a mount's io: cached holds for run and exec, unless --io direct turns it off" {
    mounts w='access: write, io: cached' ro='io: cached' other='access: read'
    equals "$(io_of '/w /ro /other' -s s --draft)" 'cached cached direct'
    equals "$(exec_io_of /w)" cached
    equals "$(io_of '/w /ro' -s s --io direct)" 'direct direct'
    equals "$(io_of '/w /ro')" 'direct cached'
    contains "$(sbxfs check --effective)" 'access: read, io: cached}'
}

@test "check says where io: cached has no effect, and refuses it where it cannot work" {
    mounts ro='io: cached' w='access: write, io: cached' a='access: read' a/b='io: cached' \
        c='io: cached' c/d='cache: none'
    run -0 sbxfs check
    contains "$output" '/w takes effect only in sessions with a draft'
    contains "$output" '/a/b has no effect, as it lies in /a'
    contains "$output" '/c has no effect, as /c/d has cache: none'
    lacks "$output" /ro
    more='profiles: {default: {draft: true}}' mounts w='access: write, io: cached'
    sbxfs check --strict
    more='audit: {reads: true}' mounts ro='io: cached'
    contains "$(sbxfs check 2>&1)" 'as audit.reads is on'
    equals "$(io_of /ro)" direct
    mounts a='io: cached, cache: none'
    run -1 sbxfs check
    contains "$output" 'policy.yaml:2:25: mount /a cannot have io: cached, since it has cache: none'
}

@test "--save and the config remember the choice" {
    cached --save true
    equals "$(io_of . -s s) $(io_of . -s s --io direct)" 'cached direct'
    sbxfs stop
    equals "$(io_of . -s s)" cached
    mkdir -p ~/.config/sbxfs
    echo 'io: cached' >~/.config/sbxfs/config.yaml
    equals "$(io_of . --draft) $(io_of .)" 'cached direct'
    echo "projects: {$PWD: {io: direct}}" >>~/.config/sbxfs/config.yaml
    equals "$(io_of . --draft) $(io_of . --draft --io cached)" 'direct cached'
    equals "$(sbxfs check --effective | awk '$1 == "io" { print $2 }')" direct
}

@test "a command follows those that run already, across a new sidecar too" {
    start_shell -s s --draft --io cached
    contains "$(sbxfs status)" 'cached for 1 of those commands'
    for _ in before after; do
        run -0 --separate-stderr io_of . -s s --io direct
        equals "$output $stderr" \
            'cached sbxfs: session s is running a command with cached I/O, so this one has that too'
        equals "$(io_of . -s s 2>&1) $(exec_io_of "$PWD") $(daemon connections)" 'cached cached 2'
        crash_sidecar
    done
    in_shell 'echo two >file'
    end_shell
    start_shell -s s
    has_connections 1
    equals "$(in_shell 'cat file') $(sbxfs status --json | jq .cached_jobs)" 'two 0'
    run -0 --separate-stderr io_of . -s s --io cached
    equals "$output" direct
    contains "$stderr" 'running a command with direct I/O'
}

@test "a session whose reads are recorded is never cached" {
    start_shell -s s --draft --io cached
    run -125 sbxfs run -s s --learn -- true
    contains "$output" 'hides reads from --learn'
    end_shell
    equals "$(io_of . -s s --io cached)" cached
    run -0 --separate-stderr io_of . -s s --io cached --learn
    equals "$output $stderr" 'direct sbxfs: session s has direct I/O, since its reads are recorded'
}

@test "a session that is mounted on the host is not cached" {
    mkdir ../mnt
    start_shell -s s --draft --io cached
    run -0 mount.fuse.sbxfs "$PWD" ../mnt -o session=s
    contains "$output" 'shares no file locks with this mount'
    end_shell
    run -0 --separate-stderr io_of . -s s --io cached
    equals "$output" direct
    contains "$stderr" 'it is also mounted on the host'
    umount ../mnt
    wait_for has_connections 1
    equals "$(io_of . -s s --io cached)" cached
}

@test "a command from another mount namespace is not cached, and cannot join one that is" {
    start_shell -s s --draft --io cached
    run -125 unshare --mount sbxfs run -s s -- true
    contains "$output" 'another mount namespace cannot share'
    end_shell
    # shellcheck disable=SC2034 # for sbx
    user=(unshare --mount)
    run -0 --separate-stderr io_of . -s s --io cached
    equals "$output" direct
    contains "$stderr" 'the workspace runs in another mount namespace'
}

@test "a reload changes no running command's mounts, and stops one whose reads it wants to see" {
    mounts a='io: cached' b='access: read' c='io: cached'
    start_shell -s s
    mounts a='access: read' b='io: cached' c='access: write'
    equals "$(io_of '/a /b /c' -s s)" 'cached direct direct'
    sbxfs run -s s -- touch /c/new
    in_shell 'ls /a'
    mounts a='io: checked'
    sbxfs reload
    wait "$job" || true
    contains "$(<"$T/shell.err")" 'cached I/O, which the new policy does not allow'
    mounts a='io: cached'
    start_shell -s s
    more='audit: {reads: true}' mounts a='io: cached'
    sbxfs reload
    wait "$job" || true
    contains "$(<"$T/shell.err")" 'cached I/O, which the new policy does not allow'
}
