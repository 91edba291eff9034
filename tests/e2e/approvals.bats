# Questions from ask rules, and the owner's answers.
load requests

setup() {
    common_setup
    mkdir -p a/deploy/sub
    echo old | tee a/deploy/{site,other,frozen} a/free >/dev/null
    rules '{ask: [/a/deploy/], read-only: [frozen], hide: ["*.key"]}'
    mount_session other
    mount_session agent
    A=$T/mnt/agent/a
}

rules() {
    policy <<YAML
mounts: {/a: {source: ./a, access: write}}
rules: $1
profiles: {default: {}, agent: {}, other: {}}
YAML
}

change() { echo new >>"$1"; }
pending() { sbxfs pending --json "$@" | jq -c .items; }
pending_are() { [[ $(pending | jq length) == "$1" ]]; }
asked_times() { [[ $(pending | jq 'map(.count) | add') == "$1" ]]; }

# Asks from a sandbox, in the background. answered CODE waits for it, and sets $output.
begin_request() {
    sbxfs run -s agent -- sbxfs request "$1" >"$T/answer" 2>&1 3>&- &
    asker=$!
}
answered() {
    local code=0
    wait "$asker" || code=$?
    output=$(<"$T/answer")
    equals "$code" "$1"
}

# Starts `sbxfs watch` on a terminal, whose screen is the file $T/screen.
begin_watch() {
    mkfifo "$T/keys"
    script -qfec 'sbxfs watch; stty -a' "$T/screen" <"$T/keys" >/dev/null 3>&- &
    watcher=$!
    exec {keys}>"$T/keys"
    shows Watching
}
shows() { wait_for grep -qsF -- "$1" "$T/screen"; }
# In a subshell, because the write raises SIGPIPE once watch has ended.
press() { (printf %s "$1" >&"$keys"); }

# Watch ignores a key that comes too soon after a question, and shows no sign of when that is over.
# So a test repeats these rounds until one counts. The pastes would give the opposite answer.
# usage: answer_round PASTE KEY PENDING-BEFORE
answer_round() {
    for _ in 1 2 3 4; do
        press "$1"
        pending_are "$3" || return 0
    done
    press "$2"
    ! pending_are "$3"
}
quit_round() { grep -q ' icanon ' "$T/screen" || ! press q; }

@test "a change under an ask rule is refused at once, and becomes a question" {
    run -2 sbxfs run -s agent -- sh -c 'cat /a/deploy/site && echo new >/a/free && echo new >/a/deploy/site'
    contains "$output" old
    contains "$output" 'sbxfs request /a/deploy/site'
    equals "$(cat a/free a/deploy/site | xargs)" "new old"
    holds "$(pending)" 'map([.question, .session, .path, .state]) == [[1, "agent", "/a/deploy/site", "pending"]]'
    contains "$(sbxfs pending)" /a/deploy/site
}

@test "every kind of change is a question, and a mere look is none" {
    [[ ! -w $A/deploy/site ]]
    cat "$A/deploy/site"
    run -1 change "$A/deploy/frozen"
    pending_are 0
    run -1 rm -f "$A/deploy/site"
    run -1 chmod 600 "$A/deploy/other"
    run -1 mkdir "$A/deploy/dir"
    run -1 mv "$A/free" "$A/deploy/moved"
    run -1 ln -s x "$A/deploy/link"
    holds "$(pending)" 'map(.path | ltrimstr("/a/deploy/")) == ["site", "other", "dir", "moved", "link"]'
}

@test "repeats are merged, for each session apart" {
    for _ in {1..20}; do change "$A/deploy/site" || true; done 2>/dev/null
    run -1 change "$T/mnt/other/a/deploy/site"
    holds "$(pending)" 'map([.session, .count]) == [["agent", 20], ["other", 1]]'
    holds "$(pending -s other)" 'length == 1'
}

@test "an approval opens that path, for that session alone" {
    run -1 change "$A/deploy/site"
    run -0 sbxfs approve 1
    equals "$output" "session agent may now change /a/deploy/site"
    change "$A/deploy/site"
    sbxfs run -s agent -- sh -c 'echo new >>/a/deploy/site'
    pending_are 0
    run -1 change "$A/deploy/other"
    run -1 change "$T/mnt/other/a/deploy/site"
    equals "$(cat a/deploy/{site,other} | xargs)" "old new new old"
    contains "$(sbxfs log -s agent)" approve
}

@test "request waits for the answer and holds up nothing meanwhile" {
    begin_request deploy/site
    wait_for pending_are 1
    sbxfs run -s agent -- sh -c 'echo new >/a/free'
    kill -0 "$asker"
    sbxfs approve 1
    answered 0
    sbxfs run -s agent -- sbxfs request /a/deploy/site
    change "$A/deploy/site"
}

@test "approving a directory settles the questions below it, and lifts no other rule" {
    run -1 change "$A/deploy/sub/new"
    begin_request /a/deploy/site
    wait_for pending_are 2
    (cd "$A" && exec sbxfs request deploy) 3>&- &
    wait_for pending_are 3
    sbxfs approve 3
    wait $!
    answered 0
    pending_are 0
    sed -i s/old/new/ "$A/deploy/site"
    change "$A/deploy/sub/new"
    run -1 change "$A/deploy/frozen"
    run -1 change "$A/deploy/new.key"
}

@test "a rejection stands, until the owner approves after all" {
    begin_request /a/deploy/site
    wait_for pending_are 1
    sbxfs reject 1
    answered 1
    contains "$output" rejected
    run -1 change "$A/deploy/site"
    run -1 sbxfs request "$A/deploy/site"
    pending_are 0
    holds "$(pending --all)" 'map(.state) == ["rejected"]'
    equals "$(<a/deploy/site)" old
    sbxfs approve 1
    change "$A/deploy/site"
}

@test "rejecting takes an approval back, also from a sandbox that has the file open" {
    run -1 change "$A/deploy/site"
    sbxfs approve 1
    sbxfs run -s agent -- sh -c 'exec 3>>/a/deploy/site; while echo x >&3; do sleep 0.02; done' 3>&- &
    wait_for grep -q x a/deploy/site
    sbxfs reject 1
    wait $! || true
    run -1 change "$A/deploy/site"
    holds "$(pending --all)" 'map(.state) == ["rejected"]'
}

@test "a path that needs no approval, or cannot have one, raises no question" {
    sbxfs request "$A/free"
    for path in /a/deploy/frozen /a/deploy/secret.key /elsewhere /a/../etc; do
        holds "$(ask "{\"op\":\"approval.request\",\"path\":\"$path\"}")" \
            '.error.code == "op_forbidden"' '.error.message | test("hid|rule") | not'
    done
    holds "$(ask '{"op":"approval.request","path":"deploy"}')" '.error.code == "invalid_request"'
    pending_are 0
    run -1 sbxfs request a/free
    contains "$output" "inside a sandbox"
}

@test "a session cannot answer its own question, or see anyone's" {
    run -1 change "$A/deploy/site"
    for members in '"approval.approve","question":1' '"approval.reject","question":1' \
        '"approval.list"' '"policy.reload"'; do
        holds "$(ask "{\"op\":$members}")" '.error.code == "op_forbidden"'
        holds "$("$BATS_TEST_DIRNAME/sidecar_socket.py" \
            <<<"{\"as\":{\"client\":\"c\"},\"request\":{\"id\":\"1\",\"op\":$members}}")" \
            '.error.code == "op_forbidden"'
    done
    run -1 sbxfs run -s agent -- sbxfs approve -p "$SBXFS_POLICY" 1
    contains "$output" "owner"
    pending_are 1
    run -1 change "$A/deploy/site"
}

@test "an unknown question is an error" {
    run -1 sbxfs approve 7
    contains "$output" "no question 7"
    run -2 sbxfs reject seven
    run -1 sbxfs pending -s nobody
}

@test "questions, answers and waits outlast a crash, and end with their session" {
    run -1 change "$A/deploy/site"
    sbxfs approve 1
    begin_request /a/deploy/other
    wait_for pending_are 1
    crash_sidecar
    change "$A/deploy/site"
    sbxfs approve 2
    answered 0
    umount "$T"/mnt/*
    sbxfs stop
    sbxfs run -s agent -- sh -c 'echo new | tee /a/deploy/site /a/deploy/other'
    sbxfs close agent
    run -2 sbxfs run -s agent -- sh -c 'echo newer >/a/deploy/site'
    holds "$(pending --all)" 'map([.question, .state]) == [[3, "pending"]]'
}

@test "a new policy settles the questions that it no longer asks" {
    run -1 change "$A/deploy/other"
    begin_request /a/deploy/site
    wait_for pending_are 2
    rules '{ask: [/a/deploy/other]}'
    sbxfs reload
    answered 0
    begin_request /a/deploy/other
    wait_for asked_times 2
    rules '{read-only: [/a/deploy/]}'
    sbxfs reload
    answered 1
    pending_are 0
}

@test "a flood of questions is bounded, and leaves room for requests and other sessions" {
    for i in {1..200}; do change "$A/deploy/$i" || true; done 2>/dev/null
    run -1 change "$T/mnt/other/a/deploy/site"
    pending_are 51
    seq 51 | sed 's|.*|{"id":"&","op":"approval.request","path":"/a/deploy/wanted/&"}|' >"$SBX/ctl"
    holds "$(<"$SBX/replies/51")" '.error.code == "limit_exceeded"' '.error.details.limit == 100'
    holds "$(<"$SBX/replies/1")" '.error.message | contains("stays open")'
    holds "$(ask '{"op":"status"}')" .ok
    pending_are 101
}

@test "a hostile name cannot forge a question or drive the terminal, and can be approved" {
    name=$'x\033[2J\n2 agent pending\377'
    run -1 change "$A/deploy/$name"
    run -0 sbxfs pending
    equals "${#lines[@]}" 2
    lacks "$output$(sbxfs pending --json)$(sbxfs approve 1)" $'\033'
    crash_sidecar
    sbxfs run -s agent -- touch "/a/deploy/$name"
}

@test "watch shows sessions, changes, denials and questions, and takes y or n" {
    run -1 change "$A/deploy/site"
    begin_watch
    shows "session other"
    shows "Let agent change /a/deploy/site"
    change "$A/free"
    shows /a/free
    run -1 change "$A/deploy/frozen"
    shows read-only
    begin_request $'/a/deploy/\033[2J'
    shows 'question 2: may session agent change /a/deploy/\x1b[2J'
    pending_are 2
    wait_for answer_round 'nn pasted' y 2
    shows "[2] Let agent"
    wait_for answer_round 'yy pasted' n 1
    answered 1
    holds "$(pending --all)" 'map(.state) == ["approved", "rejected"]'
    wait_for quit_round
    wait "$watcher"
    grep -q ' icanon .* echo ' "$T/screen"
}

@test "without a terminal, watch only reports, also after a crash of the sidecar" {
    yes | sbxfs watch --json -s agent >"$T/screen" 3>&- &
    shows '"event":"session"'
    crash_sidecar
    run -1 change "$T/mnt/other/a/deploy/site"
    run -1 change "$A/deploy/site"
    shows '"event":"question"'
    shows '"kind":"asked"'
    kill $!
    holds "$(jq -s . "$T/screen")" 'map(.session) | unique == ["agent"]'
    pending_are 2
}
