# What apply makes of random work by a job and the host; see drafts/random_apply.py.
# SEED=N tries other cases, and CASES=N more of them.
load drafts

# usage: check_cases NUMBER SCRIPT CASES
check_cases() {
    local cases=${CASES:-$3}
    "${user[@]}" python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/$2" \
        "$(((2 * ${SEED:-0} + $1) * cases))" "$cases" | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
}

@test "random drafts apply as the job saw them, with both sides' work, or conflict" {
    mount_draft
    check_cases 0 random_apply.py 150
}

@test "an ordinary user's random drafts do too" {
    as_ordinary_user
    mount_draft
    check_cases 1 random_apply.py 150
}

@test "random pinned drafts stay as the job saw them, whatever the host does and apply takes" {
    as_ordinary_user
    check_cases 0 random_pinned.py 75
}
