# The programs in examples/.
load common

@test "the shell example runs a command and a stream" {
    cp "$SBXFS_SOURCE/examples/run-command.sh" .
    run -0 sbxfs run -- sh run-command.sh
    contains "${lines[0]}" '"stdout":"hello\n"'
    equals "${lines[*]:1}" 'apple pear'
}

@test "the Python example runs a command once for each key" {
    cp "$SBXFS_SOURCE/examples/run-once.py" .
    for turn in first:1 first:1 second:2; do
        run -3 sbxfs run -- python3 run-once.py "${turn%:*}" sh -c 'echo >>count; wc -l <count; exit 3'
        equals "$output" "${turn#*:}"
    done
    run -1 sbxfs run -- python3 run-once.py first true
    contains "$output" idempotency_conflict
}

@test "the application example lends a tool to the command that it runs" {
    run -1 "$SBXFS_SOURCE/examples/lend-tool.py" sh -c 'for arguments in [2,3] 7; do
        sbxfs ctl "{\"op\":\"tool.call\",\"tool\":\"add\",\"arguments\":$arguments}"; done'
    equals "${lines[0]}" '{"ok":true,"result":5}'
    contains "${lines[1]}" 'add takes a list of numbers'
}
