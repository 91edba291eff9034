# Leased tools, with the owner as holder.
load requests

lend() {
    mount_session agent
    begin_talk
    say '{"id":"lend","op":"lease.create","lease":"desk","session":"agent","flags":{"dry":[1,"é",null]},
          "tools":["ping",{"name":"ticket","description":"Files a ticket."}]}'
    holds "$(reply_to lend)" '.result.lease == "desk"'
}
call() { echo "{\"id\":\"$1\",\"op\":\"tool.call\",\"tool\":\"ticket\",\"arguments\":{\"n\":\"$1\"}}" >"$SBX/ctl"; }
call_of() { heard "\"tool.call\".*\"n\":\"$1\""; }
answer() { say "{\"id\":\"answer-$1\",\"op\":\"tool.result\",\"call\":$(call_of "$1" | jq .call),$2}"; }

# The sidecar keeps its order, so a call that was passed on is heard before this reply.
calls_heard() {
    say '{"id":"fence","op":"status"}'
    reply_to fence >/dev/null
    grep -c '"tool.call"' "$T/heard" || true
}

@test "a leased tool is listed and called from inside, and the flags arrive unchanged" {
    lend
    run -0 sbxfs run -s agent -- sbxfs ctl '{"op":"tool.list"}'
    holds "$output" '.result.items | map(.name) == ["ping", "ticket"]' \
        '.result.items[1] | .description == "Files a ticket." and .flags == {dry: [1, "é", null]}'
    sbxfs run -s agent -- sbxfs ctl '{"op":"tool.call","tool":"ticket","arguments":{"n":"1"}}' >reply &
    holds "$(call_of 1)" '.session == "agent" and .tool == "ticket" and .flags == {dry: [1, "é", null]}'
    answer 1 '"result":{"ticket":42}'
    wait $!
    holds "$(<reply)" '.result == {ticket: 42}'
    contains "$(sbxfs log -s agent)" ticket
}

@test "another session neither sees nor reaches the tool" {
    lend
    mount_session other
    holds "$(ask '{"op":"tool.list"}')" '.result.items == []'
    call 1
    holds "$(<"$SBX/replies/1")" '.error.code == "lease_revoked"'
    equals "$(calls_heard)" 0
}

@test "a call repeated with its key reaches the holder once, and gives the same answer" {
    lend
    request='{"op":"tool.call","tool":"ticket","arguments":{"n":"1"},"idempotency_key":"k"}'
    echo "{\"id\":\"1\",${request#\{}" >"$SBX/ctl"
    echo "{\"id\":\"2\",${request#\{}" >"$SBX/ctl"
    answer 1 '"result":"filed"'
    holds "$(cat "$SBX"/replies/{1,2} <(cat "$SBX/replies/1" >/dev/null && ask "$request") | jq -s .)" \
        'map(.result) == ["filed", "filed", "filed"]'
    equals "$(calls_heard)" 1
}

@test "the holder's error comes through, and a call is answered once" {
    lend
    call 1
    answer 1 '"error":{"code":"quota","message":"no more tickets"}'
    holds "$(<"$SBX/replies/1")" '.error | .code == "tool_failed" and .message == "no more tickets"' \
        '.error.details.error.code == "quota"'
    refused "{\"op\":\"tool.result\",\"call\":$(call_of 1 | jq .call),\"result\":1}" lease_revoked
}

@test "after revocation a call fails, and does not reach the holder" {
    lend
    call 1
    call_of 1
    sbxfs ctl '{"op":"lease.revoke","lease":"desk"}'
    holds "$(<"$SBX/replies/1")" '.error.code == "lease_revoked"'
    holds "$(heard lease.ended)" '.lease == "desk"'
    call 2
    holds "$(<"$SBX/replies/2")" '.error.code == "lease_revoked"'
    holds "$(ask '{"op":"tool.list"}')" '.result.items == []'
    equals "$(calls_heard)" 1
}

@test "a revocation that overtakes the creation wins" {
    open_session agent
    sbxfs ctl '{"op":"lease.revoke","lease":"late"}'
    refused '{"op":"lease.create","lease":"late","session":"agent","tools":["x"]}' lease_revoked
    run -0 sbxfs ctl '{"op":"lease.create","lease":"early","session":"agent","tools":["x"]}'
    contains "$output" 'a lease ends with its holder'
}

@test "a lease ends with its holder" {
    lend
    call 1
    call_of 1
    end_talk
    holds "$(<"$SBX/replies/1")" '.error | .code == "lease_revoked" and (.message | contains("holder left"))'
}

@test "a lease ends with its session, and a new one of that name has no tools" {
    lend
    umount "$T/mnt/agent"
    sbxfs close agent
    holds "$(heard lease.ended)" '.reason | contains("closed")'
    holds "$(sbxfs run -s agent -- sbxfs ctl '{"op":"tool.list"}')" '.result.items == []'
}

@test "a lease allows 128 calls of 256 KiB" {
    lend
    holds "$(ask "{\"op\":\"tool.call\",\"tool\":\"ping\",\"arguments\":\"$(head -c 262144 /dev/zero | tr '\0' x)\"}")" \
        '.error | .code == "limit_exceeded" and .details.limit == 262144'
    for last in 64 128; do
        for ((i = last - 63; i <= last; i++)); do call "$i"; done
        call_of $last
        sbxfs ctl '{"op":"session.interrupt","session":"agent"}'
    done
    call 129
    holds "$(<"$SBX/replies/129")" '.error | .code == "limit_exceeded" and .details.limit == 128'
    equals "$(calls_heard)" 128
}
