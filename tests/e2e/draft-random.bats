# What apply makes of random work by a job and the host; see drafts/random_apply.py.
# SEED=N tries other cases, and CASES=N more of them.
load drafts

check_cases() {
    local cases=${CASES:-150}
    mount_draft
    "${user[@]}" python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/random_apply.py" \
        "$(((2 * ${SEED:-0} + $1) * cases))" "$cases" | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
}

@test "random drafts apply as the job saw them, with both sides' work, or conflict" {
    check_cases 0
}

@test "an ordinary user's random drafts do too" {
    as_ordinary_user
    check_cases 1
}
