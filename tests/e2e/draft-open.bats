# sbxfs open.
load drafts

is_mounted() { mountpoint -q "$1"; }
count_mounts() { grep -cF " $1 " /proc/mounts; }

@test "an ordinary user opens a draft, edits it, and unmounts it as told" {
    echo one | tee a >.env
    as_ordinary_user
    as_user sbxfs run -s s --draft -- sh -c 'echo two >a'
    dir=$(as_user sbxfs open s 2>"$T/said")
    equals "$(as_user ls -A "$dir" | grep -v .sbx) $(as_user cat "$dir/a")" "a two"
    as_user env -C "$dir" sh -ec 'sed -i s/two/three/ a; mkdir new; chmod 700 new; echo new >new/b'
    equals "$(as_user sbxfs run -s s -- cat a) $(cat a)" "three one"
    equals "$(changes)" "M a,A new/b,"

    run -0 as_user sbxfs open --json s
    equals "$(jq -c '[.session, .dir, .trust, .unmount]' <<<"$output")" \
        "[\"s\",\"$dir\",false,\"fusermount3 -u $dir\"]"
    equals "$(count_mounts "$dir")" 1
    as_user sbxfs apply s
    equals "$(cat a) $(stat -c '%U %a' new)" "three nobody 700"
    as_user sh -c "$(sed -n 's/.*to unmount it, run: //p' "$T/said")"
    equals "$(count_mounts "$dir")" 0
}

@test "without --trust, git refuses every repository of an open draft, and nothing there runs" {
    echo one >a
    commit_all
    as_ordinary_user
    # shellcheck disable=SC2016 # for the inner shell
    as_user sbxfs run -s s --draft -- sh -ec 'git init -q own; git -C own config alias.mark "!touch $0"
        git init -q --bare bare; git -C bare config alias.mark "!touch $0"
        printf "#!/bin/sh\ntouch $0\n" >script; chmod +x script' "$T/ran"
    as_user sbxfs open s ../mnt
    for repository in . own bare; do
        run -128 as_user git -C ../mnt/$repository rev-parse --git-dir
        contains "$output" "dubious ownership"
        run ! as_user git -C ../mnt/$repository mark
    done
    run -126 as_user env ../mnt/script
    [[ ! -e $T/ran ]]
    as_user sbxfs run -s s -- git status

    run -1 as_user sbxfs open --trust s ../mnt
    contains "$output" "is open at $T/work/mnt without --trust"
    as_user sbxfs open --trust s ../trusted
    for command in "git -C ../trusted/own mark" "git -C ../trusted/bare mark" ../trusted/script; do
        # shellcheck disable=SC2086 # a command and its arguments
        as_user env $command
        rm "$T/ran"
    done
}

@test "git in an open draft of a linked worktree does not reach the host's repository" {
    echo one >a
    commit_all
    git worktree add -q ../linked
    cd ../linked
    sbxfs run -s s --draft -- sh -c 'echo two >a'
    sbxfs open s ../mnt
    run -128 git -C ../mnt commit -qam two
    equals "$(git log --format=%s) $(git status --short)" "start "
}

@test "open says why it refuses, makes no session, and ends with the session" {
    sbxfs run -s plain -- true
    sbxfs run -s s --draft -- true
    sbxfs run -s t --draft -- true
    refuses() { run -1 sbxfs open "${@:2}" && contains "$output" "$1"; }
    refuses 'no session "none"' none ../new
    refuses "session plain has no draft" plain ../new
    [[ ! -e ../new ]]
    touch ../mnt/file
    refuses "it is not empty" s ../mnt
    refuses "Not a directory" s ../mnt/file
    refuses "would cover" s .
    refuses "No such file" s ''
    run -2 sbxfs open s,allow_other
    run -1 sbxfs run -- sbxfs open s
    contains "$output" "outside the sandbox"
    run -1 mount.fuse.sbxfs . ../mnt -o nogit,allow_other
    contains "$output" "nogit"
    equals "$(sbxfs sessions --json | jq -r '.items[].session' | xargs)" "plain s t default"

    run -0 sbxfs open s "../it's, odd"
    refuses "shows session s" t "../it's, odd"
    sh -c "$(sbxfs open --json s "../it's, odd" | jq -r .unmount)"
    run ! is_mounted "../it's, odd"
    dir=$(sbxfs open s)
    is_mounted "$dir"
    sbxfs close s
    equals "$(count_mounts "$dir")" 0
}
