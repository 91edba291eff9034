# Choosing, listing and closing sessions, and who may ask for what.
load workspace

with_profiles() { add_to_policy <<<'profiles: {agent: {allow: [/a]}, reader: {allow: {/b: read}}}'; }
chosen() { sbxfs run "$@" -- cat /.sbx/session | jq -r '"\(.name) \(.profile)"'; }
ask() { sbxfs ctl "$1" | jq -c "${2:-.error.code}"; }

# usage: ask_as CLIENT PROFILES REQUEST [FILTER], as a runner does for a hub's client
ask_as() { ask "{\"as\":{\"client\":\"$1\",\"profiles\":[$2]},\"request\":{\"id\":\"1\",$3}}" "${@:4}"; }

@test "the profile is the named one, else the session's namesake, else default" {
    equals "$(chosen)" "default default"
    equals "$(chosen -s mine)" "mine default"
    with_profiles
    equals "$(chosen --profile reader)" "reader reader"
    equals "$(chosen -s agent)" "agent agent"
    equals "$(chosen -s x --profile agent)" "x agent"
    equals "$(chosen -s x)" "x agent"
}

@test "a policy with profiles has no default, so a typo grants nothing" {
    sbxfs run -s old -- true
    with_profiles
    for options in "" "-s agnet" "--profile agnet"; do
        # shellcheck disable=SC2086
        run -125 sbxfs run $options -- touch /a/new
        contains "$output" "agent, reader"
    done
    run -125 sbxfs run -s old -- touch /a/new
    contains "$output" "no longer has the profile default"
    test ! -e a/new
    equals "$(sbxfs sessions --json | jq -c '[.items[] | [.session, .state]]')" '[["old","unusable"]]'
    sbxfs close old
}

@test "a session is reopened by name, also after a stop, and never with other settings" {
    with_profiles
    sbxfs run -s s --profile agent --allow /a=read -- true
    sbxfs stop
    run -1 sbxfs run -s s -- touch /a/new
    sbxfs run -s s --profile agent --allow /a/./=READ -- true
    for options in "--profile reader" "--allow /a" --draft; do
        # shellcheck disable=SC2086
        run -125 sbxfs run -s s $options -- touch /a/new
        contains "$output" "session s exists already"
    done
    equals "$(ask '{"op":"session.open","session":"s","allow":["/b"]}')" '"session_conflict"'
    test ! -e a/new
}

@test "--allow only narrows, and its unnamed session is gone afterwards" {
    with_profiles
    run -1 sbxfs run --profile agent --allow /a --allow /b -- cat /a/file /b/secret.txt
    contains "$output" one
    contains "$output" "not allowed"
    equals "$(session_names)" ""
    equals "$(find "$(status_of state)/sessions" -mindepth 1)" ""
    run -125 sbxfs run --profile agent --allow /aa -- true
    contains "$output" "the nearest is /a"
}

@test "an unnamed draft stays only if it holds a change, and close then needs --force" {
    sbxfs run --draft -- cat /a/file
    equals "$(session_names)" ""
    run -0 sbxfs run --draft -- sh -c 'echo two >/a/file'
    name=$(session_names)
    contains "$output" "${name:?}"
    run -1 sbxfs close "$name"
    equals "$(sbxfs run -s "$name" -- cat /a/file)" two
    sbxfs close --force "$name"
    equals "$(session_names) $(cat a/file)" " one"
}

@test "an unnamed session goes when its run was killed" {
    start_run --allow /a
    kill -9 "$runner"
    wait_for has_sessions ""
    contains "$(sbxfs log)" "lost (-1)"
}

@test "sessions lists each with its settings" {
    equals "$(sbxfs sessions --json)" '{"items":[]}'
    mount_at mnt session=viewer,allow=/b=read
    start_run -s worker --draft --allow /a &
    wait_for has_sessions "viewer worker"
    run -0 sbxfs sessions
    [[ ${lines[0]} =~ ^SESSION\ +PROFILE\ +STATE\ +CREATED$ ]]
    [[ ${lines[1]} =~ ^viewer\ +default\ +idle\ .*\ mounted\ +allow=/b=read$ ]]
    [[ ${lines[2]} =~ ^worker\ +default\ +running\ .*\ draft\ +allow=/a$ ]]
}

@test "close ends a session's commands and mounts, and a namesake inherits nothing" {
    mount_at other session=bystander
    mount_at mnt session=s
    sbxfs run -s s -- sh -c 'echo note >~/note'
    start_run -s s
    sbxfs close s
    has_no_process "^sh .*waiting-in-$T"
    collect "$runner"
    ((code != 0))
    contains "$(cat "$T/stderr")" "its session was closed"
    run -1 is_mounted mnt
    equals "$(cat other/a/file)" one
    run -1 sbxfs close s
    contains "$output" session_not_found

    equals "$(sbxfs run -s s -- sh -c 'cat /.sbx/history /.sbx/denials; find ~ -name note')" ""
    contains "$(sbxfs log -s s)" "echo note"
}

@test "close does not wait for a run that is suspended" {
    start_run -s s
    kill -STOP "$runner"
    timeout 30 sbxfs close s
    has_no_process "^sh .*waiting-in-$T"
    kill -CONT "$runner"
    collect "$runner"
    ((code != 0))
}

@test "session.interrupt ends commands and keeps the session" {
    start_run -s s
    equals "$(ask '{"op":"session.interrupt","session":"s"}' .ok)" true
    collect "$runner"
    ((code != 0))
    equals "$(sbxfs run -s s -- cat /a/file)" one
}

@test "a request with a bad operation or field gets the cause" {
    contains "$(ask '{"op":"session.opne"}' .error.message)" 'did you mean \"session.open\"'
    equals "$(ask '{"op":"nothing"}')" '"op_forbidden"'
    for request in '{}' '{"op":"session.open","sesion":"a"}' '{"op":"session.close"}' \
        '{"op":"session.open","draft":"yes"}' '{"op":"session.open","session":"../x"}' \
        '{"op":"session.open","allow":{"/a":"all"}}' '{"op":"status","id":"a b"}'; do
        equals "$(ask "$request")" '"invalid_request"'
    done
    equals "$(session_names)" ""
}

@test "a session can ask for the status, and for nothing of the owner's" {
    mount_at mnt
    ask_inside() { echo "{\"id\":\"1\",$1}" >mnt/.sbx/ctl && cat mnt/.sbx/replies/1; }
    run -0 ask_inside '"op":"status"'
    equals "$(jq .result.available <<<"$output")" true
    lacks "$output" "$T"
    for op in profile.list session.open session.list session.close log.read log.clear run.begin \
        mount.begin sync; do
        equals "$(ask_inside "\"op\":\"$op\"" | jq -r .error.code)" op_forbidden
    done
}

@test "a hub's client has only its own profiles and sessions" {
    with_profiles
    equals "$(ask '{"op":"profile.list"}' '[.result.items[].profile]')" '["agent","reader"]'
    equals "$(ask_as ann '"agent"' '"op":"profile.list"' '[.result.items[].profile]')" '["agent"]'
    equals "$(ask_as ann '"agent"' '"op":"session.open","profile":"reader"')" '"profile_forbidden"'
    equals "$(ask_as ann '"agent"' '"op":"session.open","profile":"agent","session":"s"' .ok)" true
    for op in open interrupt close; do
        equals "$(ask_as bob '"agent"' "\"op\":\"session.$op\",\"session\":\"s\"")" \
            '"session_forbidden"'
    done
    equals "$(ask_as bob '"agent"' '"op":"session.list"' .result.items)" "[]"
    equals "$(ask_as ann '"agent"' '"op":"log.read"')" '"op_forbidden"'

    equals "$(ask_as ann '' '"op":"session.list"' .result.items)" '[{"session":"s","state":"idle"}]'
    equals "$(ask_as ann '' '"op":"session.close","session":"s"' .ok)" true
}

@test "a hub's client cannot lure the owner into its session by a profile's name" {
    with_profiles
    equals "$(ask_as ann '"agent"' '"op":"session.open","profile":"agent","session":"reader"')" \
        '"session_forbidden"'
    equals "$(ask_as ann '"agent"' '"op":"session.open","session":"agent"' .ok)" true
    for options in "-s agent" "--profile agent"; do
        # shellcheck disable=SC2086
        run -125 sbxfs run $options -- true
        contains "$output" "belongs to a hub's client"
    done
    sbxfs run --profile reader -- true
}

@test "only the owner can join a run of sbxfs run from outside" {
    add_to_policy <<<'profiles: {default: {exec: true}}'
    equals "$(ask_as ann '"default"' '"op":"session.open","session":"s"' .ok)" true
    mount_at mnt session=s
    start_run -s s
    join="\"op\":\"exec\",\"argv\":[\"true\"],\"run\":\"$(ls mnt/.sbx/outbox)\""
    echo "{\"id\":\"1\",$join}" >mnt/.sbx/ctl
    equals "$(jq -r .error.code mnt/.sbx/replies/1)" run_not_found
    equals "$(ask_as ann '"default"' "$join")" '"run_not_found"'
    equals "$(ask "{$join}" .result.exit_code)" 0
}
