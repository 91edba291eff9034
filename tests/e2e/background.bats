# Background commands, their shared loopback, and `truncate`. Every address here belongs to this
# file's own network namespace.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load requests

@test "truncate keeps the head and the tail, and lets the command finish" {
    run -0 sbxfs ctl "$(shell_exec 'seq 300000; printf 0123456789 >&2; exit 3' \
        '"truncate":true,"stdout_cap":14,"stderr_cap":10')"
    holds "$output" '.result | .exit_code == 3 and .stdout == "1\n2\n3\n4" and .stdout_tail == "300000\n"' \
        ".result.stdout_omitted == $(seq 300000 | wc -c) - 14" \
        '.result | .stderr == "0123456789" and (has("stderr_omitted") or has("stderr_tail") | not)'
    run -0 sbxfs ctl "$(shell_exec 'echo abc' '"truncate":true,"stdout_cap":0')"
    holds "$output" '.result | .stdout == "" and .stdout_tail == "" and .stdout_omitted == 4'
    refused "$(shell_exec true '"truncate":true,"stream":true')" exec_invalid "not both"
}

@test "truncate cuts text between characters, other bytes exactly, and no credential in two" {
    run -0 sbxfs ctl "$(shell_exec 'printf €€€€€€' '"truncate":true,"stdout_cap":10')"
    holds "$output" '.result | .stdout == "€" and .stdout_tail == "€" and .stdout_omitted == 12'
    printf '\377\303-----\251\377' >a/bytes
    run -0 sbxfs ctl "$(shell_exec 'cat bytes' '"truncate":true,"stdout_cap":4')"
    holds "$output" '.result | .stdout_base64 == "/8M=" and .stdout_tail_base64 == "qf8=" and .stdout_omitted == 5'
    open_session agent
    run -0 sbxfs ctl "$(shell_exec 'printf %s a$FORGE_TOKEN-----------${FORGE_TOKEN}z' \
        '"session":"agent","credentials":["forge"],"truncate":true,"stdout_cap":10')"
    holds "$output" '.result | .stdout == "a***-" and .stdout_tail == "-***z"'
}
