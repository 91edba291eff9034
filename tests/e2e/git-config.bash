# For the tests of git's config and of submodules.

repository() {
    git init -q -b main "$1"
    echo "${1##*/}" >"$1/file"
    git -C "$1" add . && git -C "$1" commit -qm first
}

# Runs a script in the sandbox, with the flags in $flags.
# shellcheck disable=SC2154
inside() { sbxfs run "${flags[@]}" -- bash -ec "$1"; }

# Runs each line of stdin as a shell command, all in one sandbox, after the script $1. Prints those
# that succeed.
succeeding() {
    # shellcheck disable=SC2016
    sbxfs run -q "${flags[@]}" -- bash -c "${1:-:}"' </dev/null || exit; while read -r line; do
        if bash -c "$line" </dev/null >/dev/null 2>&1; then echo "$line"; fi
    done'
}

with_new_git() {
    use_new_git
    flags+=(--read /opt/sbxfs-test/git)
}
