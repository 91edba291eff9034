# tests/run itself: a green run must mean that the tests ran and passed.
load common

# Runs a file of the given tests. Written as "test", so that bats does not count them here.
run_tests() {
    {
        echo "load $BATS_TEST_DIRNAME/common"
        printf '@%s\n' "$@"
    } >"$T/sample.bats"
    cd "$SBXFS_BUILD" || return
    run env -i PATH=/usr/sbin:/usr/bin CI=true TIME_LIMIT="${limit:-60}" \
        "$BATS_TEST_DIRNAME/../run" "$T/sample.bats"
}

@test "passes, failures and skips are counted, and CI accepts only the kernel as an excuse" {
    run_tests 'test a { true; }' 'test b { false; }' 'test c { skip "no curl"; }' \
        'test d { needs_kernel wings false; }'
    equals "$status" 1
    equals "${lines[-1]}" "1 passed, 2 failed, 1 skipped"
}

@test "a sanitizer's report from a background process fails the test" {
    run_tests 'test a { echo "heap trouble" >/run/reports/report.daemon.7; }'
    equals "$status" 1
    contains "$output" "heap trouble"
}

@test "a file that hangs fails, and shows what was running" {
    limit=1 run_tests 'test a { sleep 1000; }'
    equals "$status" 1
    contains "$output" "killed at the time limit"
    contains "$output" "WCHAN"
}
