# What every end-to-end test starts from. A file with its own setup() or teardown() calls
# common_setup and common_teardown.
bats_require_minimum_version 1.5.0

# The test starts in $T/work, with its own home and state.
common_setup() {
    T=$(mktemp -d /var/tmp/sbxfs-test.XXXXXX)
    chmod 755 "$T"
    mkdir "$T/home" "$T/work"
    export T HOME=$T/home SBXFS_STATE_DIR=$T/state
    unset SBXFS_POLICY XDG_STATE_HOME XDG_CONFIG_HOME XDG_CACHE_HOME
    printf '[user]\nname = Test\nemail = test@example.invalid\n' >"$HOME/.gitconfig"
    cd "$T/work" || return
}

# Ends what the test started, known by its $T, and removes its mounts and files.
common_teardown() {
    cd / || return
    local environ pid point
    for environ in $(grep -lzsxF "T=$T" /proc/[0-9]*/environ); do
        pid=${environ//[^0-9]/}
        kill -9 "$pid" 2>/dev/null || true
    done
    findmnt -rno TARGET | grep -F "$T/" | sort -r | while read -r point; do
        umount -lc "$(printf '%b' "$point")" || true
    done
    rm -rf "$T"
}

setup() { common_setup; }
teardown() { common_teardown; }

# Retries a command until it succeeds, for at most 30 seconds.
wait_for() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.02
    done
}

# Runs a command as an ordinary user. Call give_to_user first.
as_user() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
give_to_user() { chown -hR nobody:nogroup "$T"; }

# Writes stdin to $T/work/policy.yaml, and makes it the policy of later commands.
policy() {
    cat >"$T/work/policy.yaml"
    export SBXFS_POLICY=$T/work/policy.yaml
}

contains() {
    [[ $1 == *"$2"* ]] && return
    printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
    return 1
}

lacks() {
    [[ $1 != *"$2"* ]] && return
    printf 'did not expect: %s\nin: %s\n' "$2" "$1" >&2
    return 1
}

equals() {
    [[ $1 == "$2" ]] && return
    printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2
    return 1
}
