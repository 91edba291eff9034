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
    local environ point
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || show_diagnostics
    { grep -lzsxF "T=$T" /proc/[0-9]*/environ || true; } | while read -r environ; do
        kill -9 "${environ//[^0-9]/}" 2>/dev/null || true
    done
    findmnt -rno TARGET | grep -F "$T/" | sort -r | while read -r point; do
        umount -lc "$(printf '%b' "$point")" || true
    done
    rm -rf "$T"
    no_sanitizer_reports
}

show_diagnostics() {
    echo "--- processes"
    ps -eH -o pid,user,stat,wchan:20,args | sed '/bats/d' | cut -c -160 | head -n 30
    echo "--- mounts"
    findmnt -rno TARGET,FSTYPE | grep -F "$T/" | head
    # -xdev and the time limit keep a hung mount from hanging this too.
    timeout 5 find "$T/state" -xdev -maxdepth 2 -type f -name '*.log' -size +0 \
        -exec tail -v -n 30 {} + 2>/dev/null
}

no_sanitizer_reports() {
    local report status=0
    for report in /run/reports/report.*; do
        [[ -e $report ]] || continue
        # All that the leak check says when the teardown kills a process in the middle of it.
        if ! grep -qv 'Unable to get registers from thread' "$report"; then
            rm "$report"
            continue
        fi
        head -n 80 "$report"
        mv "$report" "/run/reports/shown.${report##*/}"
        status=1
    done
    return $status
}

setup() { common_setup; }
teardown() { common_teardown; }

# The two ways to skip a test that CI accepts. A missing program is no reason: scripts/common.bash
# installs it.

# usage: needs_kernel FEATURE PROBE [ARGUMENT]...
needs_kernel() { "${@:2}" || skip "the kernel lacks $1"; }
kernel_is_at_least() { printf '%s\n' "$1" "$(uname -r)" | sort -CV; }

# usage: needs_plain_build REASON
needs_plain_build() { ! is_sanitized || skip "not under sanitizers: $1"; }
is_sanitized() { grep -q 'define SANITIZED' /run/build/config.h; }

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

# Puts the new git that scripts/check installs first on the PATH. The prefix's bin would also bring
# its own perl and openssl. A sandbox sees it only with `--read /opt/sbxfs-test/git`.
use_new_git() {
    local dir=/opt/sbxfs-test/git/libexec/git-core
    [[ -x $dir/git ]] || skip "$dir/git is missing; scripts/check installs it with micromamba"
    PATH=$dir:$PATH
}

# Writes stdin to $T/work/policy.yaml, and makes it the policy of later commands.
policy() {
    cat >"$T/work/policy.yaml"
    export SBXFS_POLICY=$T/work/policy.yaml
}

# Whether tests/run has started the file as NAME.bats:cached.
is_cached() { [[ ${TEST_IO:-} == cached ]]; }

# usage: link_cached_view LINK MOUNT [RUN-OPTION]...
# What a bare mount is to other tests: it makes LINK lead to the workspace's "/" in the cached view
# of a session with a draft. The run that it starts keeps the session's I/O cached.
link_cached_view() {
    local device
    # shellcheck disable=SC2154 # a test may set `user`
    read -r device < <("${user[@]}" sbxfs run -q --draft --io cached -C / "${@:3}" -- \
        sh -c 'stat -c %Hd:%Ld "$0" && exec sleep infinity' "$2" </dev/null 3>&-)
    [[ ! -d $1 || -L $1 ]] || rmdir "$1"
    ln -sfn "$(findmnt -rno MAJ:MIN,TARGET | sed -n "s/^$device //p")/files" "$1"
    [[ $("${user[@]}" sbxfs status --json | jq .cached_jobs) != 0 ]]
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
