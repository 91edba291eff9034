# What the tests of `sbxfs update` share. Session "s" is pinned to a repository with the files
# a, b and dir/c, each with the lines 1 to 9.
# shellcheck disable=SC2154 # drafts.bash sets `user`
load drafts

make_repository() {
    mkdir dir
    seq 9 | tee a b >dir/c
    commit_all "$@"
}

pin() { "${user[@]}" sbxfs run -q -s s --draft --pin -- true; }
job() { "${user[@]}" sbxfs run -q -s s -- bash -ec "$(declare -f edit commit); $1"; }

# usage: edit FILE LINE TEXT   Changes the file in place.
edit() { printf '%s\n' "$(sed "$2s/.*/$3/" "$1")" >"$1"; }
# usage: commit FILE LINE TEXT   The text is also the subject.
commit() { edit "$@" && git commit -qm "$3" -- "$1"; }

# The draft's branch, subjects and status, and whatever git fsck has to say.
summary() {
    job 'echo $(git branch --show-current): $(git log --topo-order --format=%s)
        git status --porcelain
        git fsck --no-progress --no-dangling 2>&1' | paste -sd,
}

# All that git and the files say, for comparing.
whole_draft() {
    job 'git for-each-ref; git stash list; git ls-files -s; git status --porcelain -b
        find . -name .git -prune -o -type f -print | sort | xargs cksum'
}
