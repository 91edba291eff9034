# sbxfs run: its flags, exit codes, streams, environment and messages.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

builds_and_commits() {
    echo 'int main(void) { return 0; }' >hello.c
    printf 'hello: hello.c\n' >Makefile
    printf 'hello\n.env\n' >.gitignore
    echo TOKEN=secret >.env
    make_repository
    echo two >file
    [[ $1 == env ]] || give_to_user
    run -1 "$1" sbxfs run -- sh -c 'make && git commit -am x; cat .env'
    contains "$output" ".env: No such file or directory"
    lacks "$output" secret
    ./hello
    equals "$("$1" git log -1 --format='%s %an <%ae>')" "x Test <test@example.invalid>"
    equals "$("$1" git status --porcelain)" ""
}

@test "in a git repository a command builds and commits, and finds no .env" {
    builds_and_commits env
}

@test "an ordinary user's command builds and commits, and finds no .env" {
    builds_and_commits as_user
}

@test "the exit code is the command's, or says how it ended or why it did not start" {
    run -0 sbxfs run true
    run -42 inside 'exit 42'
    run -139 inside 'kill -SEGV $$'
    run -127 sbxfs run no-such-program
    equals "$output" "sbxfs: no-such-program: command not found"
    touch plain
    run -126 sbxfs run ./plain
    equals "$output" "sbxfs: ./plain: cannot run it: Permission denied"
    run -125 sbxfs run -C /nowhere true
    contains "$output" "cannot enter the working directory /nowhere"
    run -125 sbxfs run -p missing.yaml true
    contains "$output" missing.yaml
    run -125 sbxfs run sbxfs run true
    contains "$output" "do not nest"
}

@test "a timeout asks the command to end, then kills its whole tree" {
    run -124 inside --timeout 200ms 'trap "" TERM; setsid sleep 9001 & sleep 9001'
    contains "$output" "timeout of 0.2 s; give a longer --timeout"
    is_gone 'sleep 9001'
    policy_with_profile 'limits: {timeout: 100ms}'
    # Without a timeout, a command outlasts one that started later and was stopped.
    start_inside --timeout 0 'touch started; until test -e done; do sleep 0.02; done'
    wait_for test -e a/started
    run -124 sbxfs run sleep 9001
    touch a/done
    ends_with 0 "$job"
}

@test "a kept child that blocks its output pipe still ends at the timeout" {
    cat >block.py <<'END'
import os, socket, time
child = os.fork()
if child == 0:
    idle, _ = socket.socketpair()
    os.splice(idle.fileno(), 1, 1)
# The child sleeps nowhere but in splice().
while "State:\tS" not in open(f"/proc/{child}/status").read():
    time.sleep(0.01)
END
    sbxfs run --keep-children --timeout 1s python3 -S block.py >"$T/log" 2>&1 || (($? == 124))
    wait_for is_gone 'python3 -S block.py'
}

@test "bad flags are usage errors, and start nothing" {
    for flags in '--timeout soon' '--net none --net host' '--net http://example.org/' \
        '--env =x' '--read /' '--no-such-flag'; do
        # shellcheck disable=SC2086
        run -2 sbxfs run $flags touch started
    done
    run -125 sbxfs run --read missing touch started
    contains "$output" "--read missing: No such file"
    [[ ! -e started ]]
    policy_with_profile 'network: host'
    for flags in "--read $T" "--write $T" '--net host' '--net example.org'; do
        # shellcheck disable=SC2086
        run -2 sbxfs run $flags true
        contains "$output" "cannot widen a policy file"
    done
    equals "$(inside --net none 'readlink /proc/self/ns/net' | grep -cFx "$(readlink /proc/self/ns/net)")" 0
    equals "$(inside 'readlink /proc/self/ns/net')" "$(readlink /proc/self/ns/net)"
}

@test "arguments and variables arrive byte for byte, and without a command there is a shell" {
    odd=$'a b\n\xff"$(x)\\'
    equals "$(sbxfs run printf '%s|' "$odd" '' --help)" "$odd||--help|"
    equals "$(sbxfs run --env "ODD=$odd" printenv ODD)" "$odd"
    equals "$(echo 'echo $0' | SHELL=/bin/bash sbxfs run)" /bin/bash
    equals "$(echo 'echo $0' | SHELL=/opt/fancy sbxfs run)" /bin/sh
}

@test "the environment holds only what is listed, passed or set" {
    echo hunter2 >token
    policy_with_profile 'env: {pass: [CI], set: {PAGER: cat}}, credentials: [forge]'
    echo 'credentials: {forge: {file: ./token, env: FORGE_TOKEN}}' >>policy.yaml
    run -0 env -i "T=$T" "PATH=$PATH" "HOME=$HOME" "SBXFS_STATE_DIR=$SBXFS_STATE_DIR" TERM=vt100 \
        LANG=C LC_TIME=C TZ=UTC CI=yes SECRET=x ASKED=y SSH_AUTH_SOCK=/x \
        sbxfs run -p policy.yaml --env ASKED --env UNSET --env A=1 --env A=2 env
    name=$(sed -n 's/^SBXFS_RUN=//p' <<<"$output")
    equals "$(LC_ALL=C sort <<<"$output" | xargs)" "A=2 ASKED=y CI=yes FORGE_TOKEN=hunter2 \
HOME=$HOME LANG=C LC_TIME=C PAGER=cat PATH=/run/sbxfs/bin:$PATH PWD=/a \
SBXFS_INBOX=/.sbx/inbox/$name SBXFS_OUTBOX=/.sbx/outbox/$name SBXFS_RUN=$name \
SBXFS_SESSION=default TERM=vt100 TMPDIR=/tmp TZ=UTC USER=root XDG_CACHE_HOME=$HOME/.cache \
XDG_RUNTIME_DIR=/tmp/.runtime"
    start_inside 'touch started; sleep 9002'
    wait_for test -e a/started
    commands=$(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ')
    contains "$commands" 'sleep 9002'
    lacks "$commands" hunter2
    equals "$(sbxfs run sbxfs --version)" "$(sbxfs --version)"
}

@test "run keeps the caller's umask, and exec has the usual one" {
    (umask 027 && sbxfs run touch by-run)
    sbxfs ctl '{"op": "exec", "argv": ["touch", "by-exec"]}'
    equals "$(stat -c %a by-run by-exec | xargs)" "640 644"
}

@test "git's author carries over, through includes too, and a repository's own wins" {
    make_repository
    printf '[includeIf "gitdir:%s/"]\npath = work.inc\n[github]\ntoken = secret\n' "$PWD" >>~/.gitconfig
    printf '[user]\nname = "A \\"B\\" #1"\n' >~/work.inc
    equals "$(inside 'git config user.name; git config user.email; git config github.token || true')" \
        $'A "B" #1\ntest@example.invalid'
    git config user.name Local
    equals "$(inside 'git config user.name')" Local
}

@test "the working directory is -C, else the caller's as mapped, else the first usable mount" {
    mkdir -p a/sub b/sub
    policy <<'END'
mounts:
  /a: {source: ./a}
  /b: {source: ./b}
profiles:
  default: {}
  other: {allow: [/b]}
END
    equals "$(sbxfs run pwd)" /a
    equals "$(sbxfs run -C /b/sub pwd)" /b/sub
    cd b
    equals "$(sbxfs run -C sub pwd)" /b/sub
    cd ../a/sub
    equals "$(sbxfs run pwd)" /a/sub
    equals "$(sbxfs run --profile other pwd 2>&1)" /b
    equals "$(sbxfs run -s narrow --allow /b pwd 2>&1)" /b
    equals "$(sbxfs run -s narrow pwd 2>&1)" /b
}

@test "--read and --write add host paths for one run, over the private home and past a draft" {
    mkdir ~/.agent "$T/data"
    echo old >~/.agent/login
    echo data >"$T/data/file"
    echo setting >~/.agent.json
    run -0 inside --draft --write ~/.agent --read ../data --read ~/.agent.json "
        cat $T/data/file ~/.agent.json
        echo new >~/.agent/login
        echo drafted >file
        ! echo x >$T/data/file"
    contains "$output" $'data\nsetting'
    contains "$output" "sbxfs diff "
    equals "$(cat ~/.agent/login "$T/data/file")" $'new\ndata'
    [[ ! -e file ]]
    inside --write ~/.agent 'test -e ~/.agent/login'
    inside "test ! -e ~/.agent/login; test ! -e $T/data"
}

@test "--read and --write do not follow a session's symlink, or one to a secret" {
    mkdir -p ~/.agent ~/.ssh "$T/private/data"
    echo KEY | tee ~/.ssh/key >"$T/private/data/key"
    inside --write ~/.agent "ln -s ../.ssh ~/.agent/keys; ln -s $T/private ~/.agent/more; ln -s $T/private sub"
    ln -s "$PWD/sub" ~/chain
    for flags in '--read sub/data' "--write $HOME/chain/data" "--write $HOME/.agent --read $HOME/.agent/more/data"; do
        # shellcheck disable=SC2086
        run -125 sbxfs run $flags true
        contains "$output" "is a symlink that a session can change"
        contains "$output" " $T/private/data"
    done
    for path in ~/.agent/keys ~/.ssh ~/.ssh/key; do
        run -125 sbxfs run --read "$path" true
        contains "$output" "keeps secrets from sessions"
    done
    run -0 sbxfs run --read ~/.agent/more cat ~/.agent/more/data/key
    equals "$output" "sbxfs: $HOME/.agent/more leads to $T/private"$'\nKEY'
}

@test "--in and --out carry files through the inbox and outbox" {
    echo text >"$T/report.csv"
    run -3 inside --in ../report.csv --out "$T/results" \
        'tr a-z A-Z <"$SBXFS_INBOX/report.csv" >"$SBXFS_OUTBOX/loud"; exit 3'
    equals "$(cat "$T/results/loud")" TEXT
}

@test "files as standard streams keep their order and offset, and lost output is an error" {
    inside 'for i in 1 2 3; do echo out$i; echo err$i >&2; done; head -c 3000000 /dev/zero' \
        >"$T/log" 2>&1
    equals "$(head -n 6 "$T/log" | xargs)" "out1 err1 out2 err2 out3 err3"
    equals "$(stat -c %s "$T/log")" 3000030
    equals "$(sbxfs run sha256sum <"$T/log")" "$(sha256sum <"$T/log")"
    seq 3 >"$T/lines"
    equals "$({ sbxfs run true && inside 'read -r line; echo "<$line>"' && cat; } <"$T/lines" | xargs)" \
        "<1> 2 3"
    run -125 bash -c 'sbxfs run echo lost >/dev/full'
    contains "$output" "No space left on device"
    sbxfs run cat <&- >&- 2>&-
    equals "$(sbxfs run yes | head -n 1)" y
}

@test "signals reach the command, and one that the caller ignores does not" {
    (
        trap '' HUP
        exec sbxfs run sh -c 'trap "touch hup" HUP; trap "touch usr1" USR1; trap "exit 7" TERM
            touch started; while :; do sleep 9003 & wait; done'
    ) 3>&- &
    wait_for test -e started
    kill -HUP $!
    kill -USR1 $!
    wait_for test -e usr1
    kill -TERM $!
    ends_with 7 $!
    [[ ! -e hup ]]
    is_gone 'sleep 9003'
}

@test "no process outlives the command, a killed sbxfs, a killed supervisor or a killed daemon" {
    inside 'setsid sleep 9004 & (sleep 9004 &)'
    is_gone 'sleep 9004'
    for victim in 'sbxfs' 'sbxfs-sandbox' 'sbxfs-daemon'; do
        start_inside 'setsid sleep 9004' 2>"$T/said"
        wait_for is_running 'sleep 9004'
        kill -9 "$(pgrep -nx "$victim")"
        wait_for is_gone 'sleep 9004'
        [[ $victim == sbxfs-daemon ]] || ends_with 137 "$job"
    done
    ends_with 125 "$job"
    contains "$(cat "$T/said")" "daemon has ended"
    sbxfs run true
}

@test "stopping the workspace ends a run, and says so" {
    start_inside 'sleep 9005' 2>"$T/said"
    wait_for is_running 'sleep 9005'
    sbxfs stop
    ends_with 137 "$job"
    contains "$(cat "$T/said")" "the command was stopped"
    is_gone 'sleep 9005'
}

@test "denials are explained, many in one line, and a hidden path never" {
    mkdir a b
    echo secret | tee b/secret.txt >a/.env
    policy <<'END'
mounts:
  /a: {source: ./a}
  /b: {source: ./b}
rules: {hide: [.env]}
profiles:
  agent: {allow: [/a]}
END
    script='cat /b/secret.txt /b/secret.txt /a/.env 2>/dev/null || true'
    run -0 --separate-stderr inside -s agent "$script"
    equals "$output" ""
    equals "$stderr" "sbxfs: read /b/secret.txt: not allowed: session agent may not use mount /b
sbxfs: hint: put \"/b/secret.txt\": read under \`allow\` in profile agent"
    run -0 inside -s agent -q "$script"
    equals "$output" ""
    run -0 inside -s agent 'for i in $(seq 13); do cat /b/$i 2>/dev/null || true; done'
    equals "${#lines[@]}" 2
    contains "${lines[0]}" "read /b/1 and others in /b (13 times): not allowed"
    run -0 inside -s agent 'cat "/b/$(printf "x\033[2J\nsbxfs: forged")" 2>/dev/null || true'
    equals "${#lines[@]}" 2
    lacks "$output" $'\033'
}

@test "a program that only the host has gets a message that says what to add, and that works" {
    mkdir -p "$T/kit/bin"
    cp /bin/sh "$T/kit/bin/kitsh"
    printf '#!%s\necho ran\n' "$T/kit/bin/kitsh" >script
    chmod +x script
    cp script .env
    PATH=$T/kit/bin:$PATH
    run -127 sbxfs run kitsh -c true
    contains "$output" "the host has it at $T/kit/bin/kitsh: add --read $T/kit"
    run -127 sbxfs run ./script
    contains "$output" "its interpreter $T/kit/bin/kitsh was not found in the sandbox"
    equals "$(sbxfs run --read "$T/kit" ./script)" ran
    run -127 sbxfs run "$PWD/.env"
    lacks "$output" "the host has it"

    policy_with_profile ''
    run -127 sbxfs run kitsh -c true
    contains "$output" "add $T/kit to \`system\` in the policy"
    echo "system: [$T/kit]" >>policy.yaml
    sbxfs run kitsh -c true
}
