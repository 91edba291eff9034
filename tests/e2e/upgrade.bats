# This version takes up the state that each release left behind; see tests/fixtures/make-state.
load common

teardown() {
    cd /
    ! mountpoint -q /run/fixture || umount -l /run/fixture
    common_teardown
}

ctl() { sbxfs ctl "$1" | jq -r "$2"; }

# usage: for_each_release CHECK [FIRST-VERSION]
for_each_release() {
    local archive archives=("$SBXFS_SOURCE"/tests/fixtures/state-*.tar.gz)
    [[ -z ${2:-} ]] || mapfile -t archives < <(
        printf '%s\n' "${archives[@]}" | sort -V | sed -n "/state-$2.tar/,\$p")
    ((${#archives[@]}))
    for archive in "${archives[@]}"; do
        mount --mkdir --bind "$(mktemp -d -p "$T")" /run/fixture
        cd /run/fixture || return
        tar --extract --xattrs --file "$archive"
        export HOME=$PWD/home SBXFS_STATE_DIR=$PWD/state SBXFS_POLICY=$PWD/policy.yaml
        "$1"
        sbxfs stop
        cd / && umount -l /run/fixture
    done
}

check_session() {
    equals "$(sbxfs sessions --all --json | jq -c '.workspaces[] | select(.policy == env.SBXFS_POLICY) |
        [.running, (.items[] | select(.session == "plain").approved, select(.draft).changes)]')" \
        '[false,["/project/approved"],6]'
    equals "$(sbxfs run -s plain -- sh -c 'cat ~/note /own/note' | xargs)" "home private"
    equals "$(ctl '{"op":"session.list","session":"plain"}' '.result.items[0].allow | length')" 2
    contains "$(sbxfs log -s plain --denied)" /project/asked
    equals "$(sbxfs pending --json | jq -r '.. | .path? // empty')" /project/asked
    sbxfs run -s plain -- touch /project/approved

    # The reply is kept for a day, and the key for longer.
    run ctl '{"op":"exec","session":"plain","argv":["sh","-c","echo once >>/own/count"],
        "idempotency_key":"k"}' '.error.code // .result.reason'
    [[ $output == exited || $output == command_expired ]]
    equals "$(sbxfs run -s plain -- cat /own/count)" once
}

check_box() {
    box=$(ctl '{"op":"box.acquire","reuse_key":"chat"}' .result.session)
    equals "$(sbxfs run -s "$box" -- cat /own/note)" box
    sbxfs ctl '{"op":"inbox.import","run":"job"}'
    equals "$(ctl '{"op":"exec","run":"job","argv":["sh","-c","cat $SBXFS_INBOX/*"]}' \
        .result.stdout | xargs)" "one two"
    sbxfs ctl '{"op":"artifact.take","run":"job","to":"/run/fixture/home"}'
    equals "$(cat home/out)" made
}

check_draft() {
    compgen -G 'state/*/review.journal'
    equals "$(sbxfs diff --name-status draft | sort | xargs)" \
        "A link A new D removed M edited M linked R dir/moved renamed/moved"
    run ! compgen -G 'state/*/review.journal'
    sed -i '1i later' project/edited
    sbxfs apply draft
    equals "$(cat project/{edited,link,renamed/moved} | xargs)" "later host draft draft host"
    equals "$(find project -mindepth 1 -maxdepth 1 -printf '%P\n' | sort | xargs)" \
        "approved asked edited link linked new renamed twin"
}

check_checkpoint() {
    before=$(sbxfs diff draft)
    sbxfs checkpoint draft old
    sbxfs fork draft copy
    sbxfs run -s draft -- sh -c 'echo later >>/project/linked; rm -r /project/renamed'
    sbxfs rewind draft old
    equals "$(sbxfs diff draft)" "$before"
    equals "$(sbxfs diff copy)" "$before"
}

check_gc() {
    sbxfs gc
    mv project away
    sbxfs gc
    mv away project
    equals "$(sbxfs diff --name-status draft | wc -l)" 6
}

check_hub() {
    sbxfs hub serve --listen 127.0.0.1:8470 3>&- &
    hub=$!
    sbxfs runner -c runner.yaml -p policy.yaml 3>&- &
    runner=$!
    SBXFS_HUB_URL=http://127.0.0.1:8470 SBXFS_HUB_TOKEN=$(cat client-token) \
        wait_for sbxfs hub send builder '{"op":"session.open","session":"far"}'
    kill $runner $hub
    wait $runner $hub
}

check_pool() {
    sbxfs hub serve --listen 127.0.0.1:8470 3>&- &
    hub=$!
    sbxfs runner -c pool.yaml -p policy.yaml 3>&- &
    runner=$!
    far() { SBXFS_HUB_URL=http://127.0.0.1:8470 SBXFS_HUB_TOKEN=$(cat app-token) sbxfs hub send pool-0 "$1"; }
    wait_for far '{"op":"session.open","session":"far","draft":true}'
    far '{"op":"file.write","session":"far","path":"/project/far","content":"far"}'
    far '{"op":"draft.apply","session":"far"}'
    equals "$(cat project/far)" far
    kill $runner $hub
    wait $runner $hub
}

enter_repository() {
    unset SBXFS_POLICY
    cd repo || return
}

check_pins() {
    enter_repository
    history() { sbxfs run -s "$1" -- git log --format=%s | paste -sd ,; }
    equals "$(history pinned)" "By the job,By the host"
    run -1 sbxfs run -s pinned -- cat private
    equals "$(sbxfs run -s forked -- sh -c 'ls modules | wc -l')" 1200
    sbxfs rewind pinned good
    equals "$(sbxfs run -s pinned -- sh -c 'ls modules | wc -l; cat applied' | xargs)" "1200 host"
    sbxfs update forked
    equals "$(history forked)" "By the job,Later, by the host,By the host"
}

check_undo() {
    # The time of its file is a record's age.
    touch state/*/undo/*/record
    enter_repository
    equals "$(cat applied)" job
    sbxfs undo
    equals "$(cat applied)" host
    equals "$(sbxfs diff --name-status pinned | xargs)" "M applied M edited"
}

@test "a runner that has joined needs no join token, and a client keeps its pattern and its rights" {
    for_each_release check_pool 0.2.0
}

@test "a pinned draft keeps its snapshot, saved flags, checkpoints and forks" {
    for_each_release check_pins 0.2.0
}

@test "an apply can still be undone" {
    for_each_release check_undo 0.2.0
}

@test "a session keeps its settings, files, log, questions and idempotency keys" {
    for_each_release check_session
}

@test "a box keeps its files, and a run its attachments and artifacts" {
    for_each_release check_box
}

@test "an interrupted apply is undone, and the draft still merges" {
    for_each_release check_draft
}

@test "a hub still knows its runner and its client" {
    for_each_release check_hub
}

@test "a draft of an earlier release can have checkpoints, and be rewound and forked" {
    for_each_release check_checkpoint
}

@test "gc keeps the draft of an earlier release, also while its source is away" {
    for_each_release check_gc
}

@test "the packages and the chart have the version of the programs" {
    version=$(sbxfs --version | cut -d ' ' -f 2)
    cd "$SBXFS_SOURCE"
    equals "$(sed -nE '1s/^sbxfs \((.*)\).*/\1/p' debian/changelog)" "$version"
    equals "$(jq -r .version clients/typescript/package.json)" "$version"
    equals "$(sed -n 's/^version = //p' clients/python/pyproject.toml | xargs)" "$version"
    equals "$(sed -nE 's/^(version|appVersion): //p' deploy/helm/sbxfs/Chart.yaml | xargs)" "$version $version"
}
