# A repository with secrets of each kind, for the tests of the config and of flags.
load common

setup() {
    common_setup
    CONFIG=$HOME/.config/sbxfs/config.yaml
    git init -q -b main
    echo notes >notes.txt
    git add . && git commit -qm start
    echo env >.env && echo envrc >.envrc && echo npmrc >.npmrc && echo key >key.pem
}

config() { mkdir -p "${CONFIG%/*}" && cat >"$CONFIG"; }

# usage: inside [OPTION]... SCRIPT
inside() { sbxfs run -q "${@:1:$#-1}" -- sh -ec "${!#}"; }

# usage: readable [--OPTION=VALUE]... FILE...   Prints those of the files that a run can read.
readable() {
    local options=()
    while [[ $1 == --* ]]; do options+=("$1") && shift; done
    # shellcheck disable=SC2016 # for the inner shell
    sbxfs run -q "${options[@]}" -- sh -c \
        'for f; do if cat "$f" >/dev/null 2>&1; then echo "$f"; fi; done | xargs' sh "$@"
}
