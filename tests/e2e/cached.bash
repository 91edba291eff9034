# What the tests of `io: cached` share. They start in a repository, under the built-in policy.
load common
load sandbox/common

setup() {
    sandbox_setup
    mkdir project
    cd project || return
    make_repository
    user=()
}

teardown() { sandbox_teardown; }

as_ordinary_user() {
    give_to_user
    user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
}

sbx() { "${user[@]}" sbxfs "$@"; }

# usage: cached [RUN-OPTION]... SCRIPT   Runs it in the draft of session s.
cached() { sbx run -s s --draft --io cached "${@:1:$#-1}" -- bash -ec "${*: -1}"; }

# usage: io_of PATHS [RUN-OPTION]...   Only the plain view has .sbx, and each view has its own device.
IO_OF='for path; do [ $(stat -c %d $path) = $(stat -c %d /.sbx) ] && echo direct || echo cached; done | xargs'
# shellcheck disable=SC2086 # PATHS has several words
io_of() { sbx run "${@:2}" -- sh -ec "$IO_OF" sh $1; }

# usage: start_shell [RUN-OPTION]...   Keeps a shell running, as $job, for in_shell.
start_shell() {
    rm -f "$T"/shell.*
    mkfifo "$T"/shell.{in,out}
    "${user[@]}" sbxfs run "$@" -- bash <"$T/shell.in" >"$T/shell.out" 2>"$T/shell.err" 3>&- &
    job=$!
    started+=("$job")
    exec {shell_in}>"$T/shell.in" {shell_out}<"$T/shell.out"
    in_shell true
}

# Prints the script's output and errors, and returns its status.
in_shell() {
    local line
    printf '{ %s\n} </dev/null 2>&1; echo "status=$?"\n' "$1" >&"$shell_in"
    while IFS= read -r -t 30 -u "$shell_out" line; do
        [[ $line != *status=* ]] || { printf %s "${line%status=*}" && return "${line##*status=}"; }
        echo "$line"
    done
    return 125
}

end_shell() {
    echo 'exit 0' >&"$shell_in"
    exec {shell_in}>&- {shell_out}<&-
    wait "$job"
}

daemon() { sbx status --json | jq -r ".daemon.$1"; }
has_connections() { [[ $(daemon connections) == "$1" ]]; }

crash_sidecar() {
    local pid
    pid=$(pgrep -x sbxfs-sidecar)
    kill -9 "$pid"
    wait_for test ! -e "/proc/$pid"
    sbx ctl '{"op":"status"}' >/dev/null
}

# usage: rules RULES   The config's, for the project.
rules() {
    mkdir -p ~/.config/sbxfs
    echo "rules: $1" >~/.config/sbxfs/config.yaml
}

# usage: gives SCRIPT OUTPUT   In the running shell.
gives() {
    equals "$(in_shell ": >/tmp/ways; $1")" "$2" || { in_shell 'cat /tmp/ways' >&2 && false; }
}

changes() { sbx diff --name-status s 2>/dev/null | xargs; }

# usage: for_each_user TEST   The second time starts from the same files, and a new state.
for_each_user() {
    cp -a "$T/work" "$T/pristine"
    "$1"
    sbxfs stop
    cd "$T" && rm -rf work state && mv pristine work && cd work/project || return
    echo "--- as an ordinary user"
    as_ordinary_user
    "$1"
}
