# What the tests of drafts share. They start in the source, $T/work/source.
load common

setup() {
    common_setup
    mkdir source mnt
    cd source || return
    user=()
}

as_ordinary_user() {
    give_to_user
    user=(as_user)
}

commit_all() { git init -q -b main "$@" . && git add -A && git commit -qm start; }

# Mounts the draft of session "s" at ../mnt, under the built-in policy.
mount_draft() { "${user[@]}" mount.fuse.sbxfs "$PWD" "$T/work/mnt" -o session=s,draft; }

# Runs a shell command in that draft.
in_draft() {
    grep -qF " $T/work/mnt " /proc/mounts || mount_draft
    "${user[@]}" sbxfs sync
    "${user[@]}" env -C "$T/work/mnt" bash -ec "$1"
}

# Names, types, permissions, targets and content below a directory, without .git.
snapshot() {
    (
        cd "$1" || exit
        find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
        find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r cksum
    )
}

same_trees() { diff <(snapshot "$1") <(snapshot "$2"); }
changes() { "${user[@]}" sbxfs diff --name-status "${1:-s}" "${@:2}" 2>/dev/null | tr '\t\n' ' ,'; }
