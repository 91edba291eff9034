# Acquiring boxes, binding runs to them, and what happens to idle ones.
load boxes

remaining_is() { [[ $(call status | jq .remaining) == "$1" ]]; }
sessions() { call session.list | jq '.items | length'; }

@test "concurrent acquires with one key get one box, and another key gets another" {
    call status
    for i in {1..8}; do
        request box.acquire '"reuse_key":"chat 1"' | sbxfs ctl >"reply.$i" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}"
    holds "$(jq -s 'map(.result)' reply.*)" 'length == 8' 'map(.session) | unique | length == 1' \
        'map(select(.reused | not)) | length == 1'
    other=$(acquire "chat 2")
    lacks "$(cat reply.*)" "$other"
    equals "$(sessions)" 2
}

@test "a box keeps its profile, and only the offered profiles can be had" {
    box_policy 'boxes: {profiles: [small, open]}'
    refused "$(request box.acquire '"reuse_key":"k"')" invalid_request "small, open"
    refused "$(request box.acquire '"reuse_key":"k","profile":"default"')" profile_forbidden
    box=$(acquire k small)
    refused "$(request box.acquire '"reuse_key":"k","profile":"open"')" session_conflict
    equals "$(acquire k)" "$box"
}

@test "a caller cannot supply paths, mounts, limits or a name when acquiring" {
    for member in '"session":"mine"' '"mounts":{"/x":{"source":"/"}}' '"path":"/etc"' \
        '"limits":{"disk":1}' '"allow":["/b"]'; do
        refused "$(request box.acquire "\"reuse_key\":\"k\",$member")" invalid_request
    done
    equals "$(sessions)" 0
    acquire k
    equals "$(sessions)" 1
}

@test "a reuse key has 1 to 1,024 characters of any kind" {
    key=$(printf 'é%.0s' {1..1024})
    equals "$(acquire "$key")" "$(acquire "$key")"
    acquire "'; DROP TABLE boxes; --\\n../.."
    refused "$(request box.acquire "\"reuse_key\":\"${key}x\"")" invalid_request 1025 1024
    refused "$(request box.acquire '"reuse_key":""')" invalid_request
    equals "$(sessions)" 2
}

@test "with shared-only, only the key global is accepted" {
    box_policy 'boxes: {shared-only: true}'
    refused "$(request box.acquire '"reuse_key":"mine"')" invalid_request shared-only
    equals "$(sessions)" 0
    acquire global
}

@test "two runs share a box's files, and each sees only its own inbox and outbox" {
    box=$(acquire k)
    for name in one two; do
        call run.open "\"run\":\"$name\",\"attachments\":[{\"name\":\"$name.txt\",\"content\":\"\"}]"
        refused "$(request inbox.import "\"run\":\"$name\"")" session_not_ready run.bind
        holds "$(call run.bind "\"run\":\"$name\",\"session\":\"$box\"")" ".session == \"$box\"" \
            ".inbox == \"/.sbx/inbox/$name\"" ".outbox == \"/.sbx/outbox/$name\""
        call inbox.import "\"run\":\"$name\""
    done
    in_run one 'echo shared >/own/note; echo mine >$SBXFS_OUTBOX/result'
    equals "$(in_run two 'cat /own/note; cd /.sbx; find inbox outbox' | xargs)" \
        'shared inbox inbox/two inbox/two/two.txt outbox outbox/two'
    run -1 in_run two 'cat /.sbx/outbox/one/result || cat /.sbx/inbox/one/one.txt'
    run -1 in_run two "sbxfs ctl '$(request outbox.export '"run":"one"')'"
    contains "$output" run_not_found
    equals "$(in_run one 'cat /.sbx/outbox/one/result')" mine
}

@test "a binding cannot change, and of two racing binds exactly one wins" {
    boxes=("$(acquire one)" "$(acquire two)")
    call run.open '"run":"r"'
    for i in 0 1; do
        request run.bind "\"run\":\"r\",\"session\":\"${boxes[i]}\"" | sbxfs ctl >"reply.$i" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}" || true
    holds "$(jq -s 'sort_by(.ok)' reply.*)" '.[1].ok' '.[0].error.code == "binding_conflict"' \
        '.[0].error.message | contains("cannot change")'
    winner=$(jq -r '.result.session // empty' reply.*)
    holds "$(call run.bind "\"run\":\"r\",\"session\":\"$winner\"")" ".session == \"$winner\""
}

@test "an unknown or foreign box is not found, and clients share neither keys nor runs" {
    call run.open '"run":"r"'
    refused "$(request run.bind '"run":"r","session":"box-0"')" session_not_found "not found"
    hers=$(as_client alice box.acquire '"reuse_key":"k"' | jq -re .result.session)
    his=$(as_client bob box.acquire '"reuse_key":"k"' | jq -re .result.session)
    [[ $hers != "$his" ]]
    holds "$(as_client bob run.open "\"run\":\"job\",\"session\":\"$hers\"")" \
        '.error.code == "session_not_found"' '.error.message | contains("not found")'
    holds "$(as_client bob run.open "\"run\":\"job\",\"session\":\"$his\"")" .ok
    holds "$(as_client alice run.close '"run":"job"')" '.error.code == "run_not_found"'
    holds "$(as_client bob box.acquire '"reuse_key":"x","profile":"open"')" \
        '.error.code == "profile_forbidden"'
}

@test "a session can neither acquire, bind nor take" {
    enter_run default
    for message in "$(request box.acquire '"reuse_key":"k"')" "$(request run.open)" \
        "$(request run.close '"run":"r"')" "$(request artifact.take '"run":"r"')" \
        "$(request run.bind '"run":"r","session":"default"')"; do
        holds "$(ask "$message")" '.error.code == "op_forbidden"'
    done
    holds "$(ask "$(request outbox.export '"run":"r"')")" .ok
}

@test "the box limit is limit_exceeded, and closing a box frees its place and its key" {
    box_policy 'boxes: {max: 2}'
    holds "$(call status)" '.limit == 2' '.remaining == 2'
    first=$(acquire one)
    acquire two
    remaining_is 0
    run -1 sbxfs ctl "$(request box.acquire '"reuse_key":"three"')"
    holds "$output" '.error.code == "limit_exceeded"' \
        '.error.details == {limit: 2, actual: 3, remaining: 0}'
    equals "$(acquire one)" "$first"
    sbxfs close "$first"
    [[ $(acquire one) != "$first" ]]
}

@test "an idle box stops, never one with a live run, and comes back with its private files" {
    box_policy 'boxes: {max: 2, idle: 100ms}'
    busy=$(acquire busy)
    call run.open "\"run\":\"live\",\"session\":\"$busy\""
    idle=$(acquire idle)
    call run.open "\"run\":\"r\",\"session\":\"$idle\""
    in_run live true
    in_run r 'echo kept >/own/note; echo home >~/note'
    remaining_is 0
    call run.close '"run":"r"'
    wait_for remaining_is 1
    one_mount_is_left() { [[ $(call status | jq .daemon.connections) == 1 ]]; }
    wait_for one_mount_is_left
    contains "$(sbxfs log -s "$idle")" idle
    lacks "$(sbxfs log -s "$busy" | sed -n '/exec/,$p')" idle

    call run.open "\"run\":\"other\",\"session\":\"$(acquire other)\""
    refused "$(request box.acquire '"reuse_key":"idle"')" limit_exceeded
    refused "$(request run.open "\"session\":\"$idle\"")" limit_exceeded
    refused "$(shell_exec true "\"session\":\"$idle\"")" limit_exceeded
    call run.close '"run":"live"'
    sbxfs stop
    wait_for remaining_is 1
    equals "$(acquire idle)" "$idle"
    call run.open "\"run\":\"r\",\"session\":\"$idle\""
    equals "$(in_run r 'cat /own/note ~/note' | xargs)" "kept home"
}

@test "status says that the workspace is unavailable, and why, while the daemon does not answer" {
    daemon=$(call status | jq .daemon.pid)
    kill -STOP "$daemon"
    result=$(call status)
    kill -CONT "$daemon"
    holds "$result" '.available == false' '.cause | contains("daemon")'
    wait_for eval '[[ $(call status | jq .available) == true ]]'
}

@test "status gives null, not zero, for the capacity of a workspace that is not running" {
    holds "$(sbxfs status --json)" '.available == false' '.cause | contains("not running")' \
        'has("limit") and .limit == null' 'has("remaining") and .remaining == null'
    acquire k
    holds "$(sbxfs status --json)" .available '.limit == 64' '.remaining == 63'
}
