# Random commands of git on the host and in a draft; see drafts/random_git.py.
# SEED=N tries other cases, and CASES=N more of them.
load drafts

check_cases() {
    local cases=${CASES:-4}
    "${user[@]}" python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/random_git.py" \
        "$(((2 * ${SEED:-0} + $1) * cases))" "$cases" 2>&1 | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
}

@test "git in a draft is not disturbed by git on the host, and neither side's work is lost" {
    check_cases 0
}

@test "that holds for an ordinary user too" {
    as_ordinary_user
    check_cases 1
}
