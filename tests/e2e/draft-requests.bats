# The requests about drafts, as the owner and a session send them. remote/test_drafts.py has a
# hub's client.
load requests

setup() {
    common_setup
    user=()
    mkdir source "$T/bin"
    printf '%s\n' one two three four five >source/file
    echo '*.log' >source/.gitignore
    git -C source init -q -b main
    git -C source add -A
    git -C source commit -qm start
    policy <<'YAML'
mounts:
  /work: {source: ./source, access: write}
profiles:
  default: {exec: true}
  brief: {exec: true, limits: {timeout: 2s}}
YAML
    # The host's git runs $T/at-WORD, once, when it is called with that word.
    cat >"$T/bin/git" <<SCRIPT
#!/bin/sh
for word; do
    if mv "$T/at-\$word" "$T/hook" 2>/dev/null; then sh "$T/hook" </dev/null >/dev/null; fi
done
exec $(command -v git) "\$@"
SCRIPT
    chmod +x "$T/bin/git"
    PATH=$T/bin:$PATH
}

job() { "${user[@]}" sbxfs run -q -s "${2:-s}" --draft -C /work -- sh -ec "$1"; }

# usage: send OP [MEMBERS]   For the session s. It prints the reply.
send() { "${user[@]}" sbxfs ctl "{\"op\":\"$1\",\"session\":\"s\"${2:+,$2}}"; }
result() { send "$@" | jq -ce '.result // error(tostring)'; }
fails() { holds "$(send "${@:2}")" ".error.code == \"$1\""; }
digest() { result draft.diff "$@" | jq -r '"\"digest\":\"\(.digest)\""'; }
source_is_unchanged() { equals "$(git -c safe.directory='*' -C source status --porcelain --ignored)" ""; }
child() { pgrep -f 'sbxfs-review request'; }

# Sends an apply whose reply goes to $T/reply, and returns once its transaction has begun.
begin_held_apply() {
    mkfifo "$T/go"
    echo "touch $T/held; cat $T/go" >"$T/at-check-ignore"
    send draft.apply "$@" >"$T/reply" 3>&- &
    sender=$!
    wait_for test -e "$T/held"
}

reviews_applies_and_undoes() {
    job 'echo new >new; sed -i s/two/2/ file; echo noise >build.log; printf "\377\n" >bytes'
    diff=$(result draft.diff '"patch":true,"paths":["file","/work/new"]')
    holds "$diff" '[.items[].path] == ["file", "new"]' '.patch | contains("-two\n+2\n")'
    diff=$(result draft.diff '"patch":true')
    equals "$(jq -r .patch_base64 <<<"$diff" | base64 -d)" "$("${user[@]}" sbxfs diff s 2>/dev/null)"
    equals "$(jq -c '[.items, .digest]' <<<"$diff")" \
        "$("${user[@]}" sbxfs diff --json s 2>/dev/null | jq -c '[.items, .digest]')"
    holds "$diff" '.notes[0] | contains("git ignores") and contains("build.log")'

    holds "$(result draft.apply '"dry_run":true')" '.applied == 3' .dry_run
    source_is_unchanged
    holds "$(result draft.apply "$(digest),\"paths\":[\"new\"]")" '.applied == 1' '.left == 2'
    equals "$(cat source/new)" new
    holds "$(result draft.undo)" .undone '.command == "apply"'
    source_is_unchanged
    fails nothing_to_undo draft.undo
    holds "$(result draft.discard "$(digest),\"paths\":[\"bytes\"]")" '.discarded == 1'
    holds "$(result draft.discard "$(digest)")" '.discarded == null'
    holds "$(result draft.diff)" '.items == []'
    holds "$("${user[@]}" sbxfs ctl '{"op":"draft.undo"}')" '.result.session == "s"'
    holds "$(result draft.diff)" '.items | length == 2'
}

@test "the owner reviews, applies, discards and undoes by requests" {
    reviews_applies_and_undoes
}

@test "so does an ordinary user, also with a file that its owner may not read" {
    give_to_user
    user=(as_user)
    reviews_applies_and_undoes
    job 'echo closed >closed; chmod 0 closed'
    holds "$(result draft.apply "$(digest)")" '.applied == 3'
    equals "$(stat -c '%a %U' source/closed)" "0 nobody"
}

@test "a digest covers all that an apply takes, and outlasts the sidecar" {
    job 'echo good >new; ln -s file link; truncate -s 9M large; git commit -qm one --allow-empty'
    local change
    for change in 'touch -r new /tmp/t; echo evil >new; touch -r /tmp/t new' 'chmod +x new' \
        'touch -r large /tmp/t; echo 7 | dd of=large conv=notrunc; touch -r /tmp/t large' \
        'ln -sfn else link' 'mv new other' 'rm file' 'mkdir empty' \
        "python3 -c 'import os; os.setxattr(\"other\", \"user.a\", b\"1\")'" \
        'git commit -qm two --allow-empty' 'git tag tag HEAD~1'; do
        seen=$(digest)
        job "$change"
        fails draft_changed draft.apply "$seen"
    done
    fails draft_changed draft.apply "$seen,\"branch\":\"b\""
    fails draft_changed draft.apply "$seen,\"paths\":[\"other\"]"
    fails draft_changed draft.discard "$seen"
    fails draft_changed draft.update "$seen"
    fails invalid_request draft.apply '"digest":""'
    # This is what jq makes of the digest of a diff that has failed.
    for op in apply discard update; do fails invalid_request "draft.$op" '"digest":null'; done
    source_is_unchanged

    seen=$(digest)
    job 'echo noise >build.log; touch other; git status >/dev/null'
    sbxfs stop
    fails draft_changed draft.apply "$seen,\"paths\":[\"build.log\"]"
    holds "$(result draft.apply "$seen,\"branch\":\"b\"")" '.branches[0].commits == 2'
    holds "$(result draft.apply "$seen")" '.applied == 5' 'any(.notes[]; contains(".git"))'
    seen=$(digest '"paths":["build.log"]')
    holds "$(result draft.apply "$seen,\"paths\":[\"build.log\"]")" '.applied == 1'
}

@test "a digest is of what the patch shows, even if a file changes while that is made" {
    job 'echo first >a; echo evil >b'
    copy=$(echo "$T"/state/*/sessions/*/draft/*/tree/b)
    echo "echo good >$copy" >"$T/at---show-object-format"
    diff=$(result draft.diff '"patch":true')
    holds "$diff" '.patch | contains("+good")'
    job 'echo evil >b'
    fails draft_changed draft.apply "\"digest\":$(jq .digest <<<"$diff")"
    job 'echo good >b'
    result draft.apply "\"digest\":$(jq .digest <<<"$diff")"

    job 'echo again >a; echo evil >b'
    echo "echo x >>$T/count; wc -c <$T/count | xargs printf %05d >$copy
        cp $T/hook $T/at---show-object-format" >"$T/at---show-object-format"
    fails draft_busy draft.diff '"patch":true'
}

@test "a fork's diff shows what git does not ignore in a directory that is not copied yet" {
    printf '%s\n' '.vscode/*' '!.vscode/tasks.json' >>source/.gitignore
    job 'mkdir .vscode; cd .vscode; touch $(seq 40); echo evil >tasks.json' model
    sbxfs fork model s
    diff=$(result draft.diff)
    holds "$diff" '[.items[].path] == [".vscode/tasks.json"]'
    holds "$(result draft.apply "\"digest\":$(jq .digest <<<"$diff")")" '.applied == 1'
}

@test "an apply takes no file that stops being ignored after its digest was checked" {
    job 'echo new >new; echo unseen >build.log'
    before=$(digest)
    echo "echo ': >$PWD/source/.gitignore' >$T/at-check-ignore" >"$T/at-check-ignore"
    fails draft_changed draft.apply "$before"
    [ ! -e source/build.log ]
    job 'mkdir dir; touch dir/a dir/b'
    holds "$(result draft.apply "$(digest)")" '.applied == 4'
    job 'mv dir moved'
    holds "$(result draft.apply "$(digest),\"paths\":[\"moved/a\"]")" '.applied == 1'
}

@test "apply and discard check a digest on the command line" {
    job 'echo good >new'
    seen=$(sbxfs diff --json s | jq -r .digest)
    job 'echo evil >new'
    run -1 sbxfs apply --digest "$seen" s
    contains "$output" "review it again"
    run -1 sbxfs discard --digest "$seen" s
    source_is_unchanged
    job 'echo good >new'
    sbxfs apply --digest "$seen" s
    equals "$(cat source/new)" good
}

@test "a refusal names its cause and leaves its key free, and a repeated apply gives its first reply" {
    job 'sed -i s/two/draft/ file'
    sed -i s/two/host/ source/file
    holds "$(send draft.apply '"idempotency_key":"k"')" '.error.code == "draft_conflict"' \
        '.error.details | .applied == 0 and .items[0].conflict != null'
    holds "$(result draft.apply '"markers":true,"dry_run":true')" '.notes[0] | contains("markers")'
    git -C source checkout -q file
    fails invalid_request draft.apply '"paths":[]'
    fails invalid_request draft.apply '"paths":[""]'
    fails invalid_request draft.apply '"paths":["missing"]'
    fails invalid_request draft.apply '"from":"HEAD"'
    fails checkpoint_not_found checkpoint.rewind '"checkpoint":99'
    fails invalid_request checkpoint.rewind '"checkpoint":[]'
    open_session plain
    refused '{"op":"draft.diff","session":"plain"}' invalid_request "has no draft"
    mount_session s
    exec {writer}>>"$T/mnt/s/work/file"
    fails draft_busy draft.apply '"idempotency_key":"k"'
    exec {writer}>&-
    source_is_unchanged

    first=$(result draft.apply '"idempotency_key":"k"')
    job 'echo later >later'
    equals "$(result draft.apply '"idempotency_key":"k"')" "$first"
    equals "$(git -C source status --porcelain)" " M file"
}

@test "a draft is updated, rewound, forked and compared at a checkpoint" {
    job 'echo first >notes'
    result checkpoint.create '"name":"good"'
    job 'echo second >notes'
    holds "$(result draft.diff '"checkpoint":"good","patch":true')" '.patch | contains("+first")'
    holds "$(result session.fork '"to":"twin"')" '.session == "twin"' '.from == "s"'
    fails session_conflict session.fork '"to":"twin"'
    rewound=$(result checkpoint.rewind '"checkpoint":"good"')
    equals "$(job 'cat notes') $(job 'cat notes' twin)" "first second"
    result checkpoint.rewind "\"checkpoint\":$(jq .previous <<<"$rewound")"
    echo host >source/host
    git -C source add host
    git -C source commit -qm host
    holds "$(result draft.update "$(digest)")" .updated
    equals "$(job 'cat notes host' | xargs)" "second host"
}

@test "more checkpoints can be asked for at once than are taken at once" {
    for i in {1..10}; do
        echo "{\"op\":\"session.open\",\"session\":\"s$i\",\"draft\":true}"
    done | sbxfs ctl >/dev/null
    replies=$(for i in {1..10}; do
        echo "{\"id\":\"$i\",\"op\":\"checkpoint.create\",\"session\":\"s$i\"}"
    done | sbxfs ctl | jq -s .)
    holds "$replies" 'map(.result.checkpoint.number) == [range(10) | 1]'
}

@test "a command compares its own draft under the built-in policy" {
    unset SBXFS_POLICY
    cd source
    reply=$(sbxfs run -q -s s --draft -- sh -c "echo new >>file; sbxfs ctl '{\"op\":\"draft.diff\"}'")
    holds "$reply" '[.result.items[].path] == ["file"]' \
        ".result.digest == $(sbxfs diff --json s | jq .digest)"
}

@test "a session is not shown the host's side of a file that its user may no longer read" {
    echo '  guest: {exec: true, user: nobody}' >>"$SBXFS_POLICY"
    chmod 666 source/file
    sbxfs ctl '{"op":"session.open","session":"s","profile":"guest","draft":true}'
    job 'echo six >>file'
    sed -i s/five/six/ source/file
    sed -i s/four/classified/ source/file
    compare() { job "sbxfs ctl '{\"op\":\"draft.diff\",\"patch\":true}'"; }
    holds "$(compare)" '.result.items | length == 1'
    chmod 600 source/file
    holds "$(compare)" '.result | .items == [] and .patch == "" and (.notes[0] | contains("may not"))'
}

@test "a session learns nothing of a file that its user could only remove or rename" {
    echo '  guest: {exec: true, user: nobody}' >>"$SBXFS_POLICY"
    chmod 777 source
    mkdir -p source/dir/unlisted
    for name in acl removed renamed; do echo "classified $name" >"source/$name"; done
    touch source/dir/unlisted/classified source/dir/plain
    setfacl -m u:nobody:- source/acl
    setfacl -m u:nobody:r source/.gitignore
    chmod 600 source/removed source/renamed
    chmod 711 source/dir/unlisted
    sbxfs ctl '{"op":"session.open","session":"s","profile":"guest","draft":true}'
    job 'if cat acl; then false; fi; rm -f acl removed; mv renamed mine; : >renamed; mv dir there
        rm -f .gitignore'
    rm source/removed source/renamed
    echo public >source/removed
    reply=$(job "sbxfs ctl '{\"op\":\"draft.diff\",\"patch\":true}'")
    lacks "$reply" classified
    holds "$reply" '.result.patch | contains("-*.log") and contains("there/plain")'
}

@test "a session's diff that needs too much memory fails, and does not pass for an empty one" {
    needs_plain_build "their allocator ends the program where malloc would fail"
    job 'echo one >short; head -c 100M /dev/zero | tr "\0" "\n" >long'
    compare() { job "sbxfs ctl '{\"op\":\"draft.diff\",\"paths\":[\"$1\"]}' || true"; }
    holds "$(compare long)" '.error.code == "unavailable"'
    holds "$(compare short)" '.result.items[0].added == 1'
}

@test "a patch past the limit is refused, and a large apply is still a success" {
    # shellcheck disable=SC2016 # for the session's shell
    job 'head -c 17000000 /dev/zero | tr "\0" x >large; long=$(printf %0250d 0)
        deep=$long/$long/$long/$long/$long/$long/$long/$long; mkdir -p $deep; cd $deep
        seq 550 | xargs touch'
    refused '{"op":"draft.diff","session":"s","patch":true}' limit_exceeded narrow
    holds "$(result draft.apply)" '.applied == 551' '.items_omitted > 0' \
        '(.items | length) + .items_omitted == 551'
}

@test "a session may only compare its own draft, one request at a time and within a time limit" {
    job 'echo other >other' other
    sbxfs ctl '{"op":"session.open","session":"s","profile":"brief","draft":true}'
    mount_session s
    echo new >"$T/mnt/s/work/new"
    reply=$(ask '{"op":"draft.diff","patch":true}')
    holds "$reply" '[.result.items[].path] == ["new"]'
    lacks "$reply" "$T"
    holds "$(ask '{"op":"draft.diff","session":"other"}')" '.error.code == "session_forbidden"'
    holds "$(ask '{"op":"draft.apply","session":"s"}')" '.error.code == "op_forbidden"'
    source_is_unchanged

    exec {lock}<"$(echo "$T"/state/*/review.lock)"
    flock "$lock"
    printf '{"id":"%s","op":"draft.diff"}\n' slow second >"$SBX/ctl"
    holds "$(cat "$SBX/replies/second")" '.error.code == "draft_busy"'
    holds "$(cat "$SBX/replies/slow")" '.error.code == "limit_exceeded"'
}

@test "an apply that is killed is undone, and its reply says that the outcome is uncertain" {
    job 'echo new >new'
    begin_held_apply
    kill -9 "$(child)"
    wait "$sender" || true
    holds "$(cat "$T/reply")" '.error.code == "command_uncertain"'
    source_is_unchanged
    job 'echo more >more'
    holds "$(result draft.apply)" '.applied == 2'
}

# A command that starts during an apply waits for it, so these connect before.
talk_during_apply() {
    job 'echo new >new'
    begin_talk
    say '{"id":"first","op":"status"}'
    reply_to first
    begin_held_apply
}
is_told() { say '{"op":"checkpoint.list","session":"s"}' && grep -q "$1" "$T/heard"; }

@test "a close waits for an apply that has begun" {
    talk_during_apply
    say '{"id":"close","op":"session.close","session":"s","force":true}'
    wait_for is_told "is closing"
    echo >"$T/go"
    wait "$sender"
    holds "$(cat "$T/reply")" '.result.applied == 1' '.result.notes == []'
    holds "$(reply_to close)" .ok
    equals "$(cat source/new)" new
}

@test "a close does not wait for a dry run" {
    job 'echo new >new'
    begin_talk
    say '{"id":"first","op":"status"}'
    reply_to first
    begin_held_apply '"dry_run":true'
    say '{"id":"close","op":"session.close","session":"s","force":true}'
    holds "$(reply_to close)" .ok
    wait "$sender" || true
    holds "$(cat "$T/reply")" '.error.code == "session_not_ready"'
}

@test "a workspace that is told to stop waits for an apply that has begun" {
    talk_during_apply
    kill "$(pgrep -x sbxfs-keeper)"
    wait_for is_told "is stopping"
    echo >"$T/go"
    wait "$sender"
    holds "$(cat "$T/reply")" '.result.applied == 1'
    equals "$(cat source/new)" new
}

@test "an apply outlasts a crash of the sidecar, and its key is then uncertain" {
    job 'echo new >new'
    begin_held_apply '"idempotency_key":"k"'
    kill -9 "$(sidecar_pid)"
    echo >"$T/go"
    fails command_uncertain draft.apply '"idempotency_key":"k"'
    holds "$(result draft.diff)" '.items == []'
    equals "$(cat source/new)" new
}

@test "an apply that still waits for the lock gives way to a close" {
    job 'echo new >new'
    result draft.diff
    exec {lock}<"$(echo "$T"/state/*/review.lock)"
    flock "$lock"
    send draft.apply >"$T/reply" 3>&- {lock}<&- &
    wait_for child
    result session.close '"force":true'
    flock -u "$lock"
    wait $! || true
    holds "$(cat "$T/reply")" '.error.code == "session_not_ready"'
    source_is_unchanged
}

@test "an apply that has lost its sidecar spares a new session of the same name" {
    job 'echo new >new'
    result draft.diff
    exec {lock}<"$(echo "$T"/state/*/review.lock)"
    flock "$lock"
    send draft.apply >/dev/null 2>&1 3>&- {lock}<&- &
    is_waiting() { grep -qs lock "/proc/$(child)/wchan"; }
    wait_for is_waiting
    orphan=$(child)
    crash_sidecar
    result session.close '"force":true'
    job 'echo stranger >stranger'
    flock -u "$lock"
    wait_for is_gone "$orphan"
    source_is_unchanged
    holds "$(result draft.apply)" '[.items[].path] == ["stranger"]'
}
