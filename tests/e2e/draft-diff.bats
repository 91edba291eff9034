# Drafts, and what `sbxfs diff` says of them.
load drafts

# Applies the draft's patch to a copy of the source, which must then equal the draft.
patch_gives_draft() {
    sbxfs diff s >"$T/patch"
    cp -a . "$T/copy"
    git -C "$T/copy" apply --whitespace=nowarn "$T/patch"
    same_trees "$T/copy" ../mnt
}

@test "a run in a draft changes only the draft, which a later run finds again" {
    echo one >file
    run -0 sbxfs run --draft -- sh -c 'echo two >>file && echo new >new'
    session=$(sbxfs sessions | grep -o '^draft[^ ]*')
    contains "$output" "$session"
    equals "$(cat ./*)" one
    sbxfs stop
    equals "$(sbxfs run -s "$session" -- cat file new | xargs)" "one two new"
    equals "$(changes "$session")" "M file,A new,"
}

@test "a fresh draft that only looked is removed with its session" {
    echo one >file
    commit_all
    touch file
    run -0 sbxfs run --draft -- sh -c 'git status --short && echo x >tmp && rm tmp'
    equals "$output" ""
    lacks "$(sbxfs sessions)" draft-
}

@test "rules hold in a draft" {
    echo secret >.env
    echo one >file
    commit_all
    git rm -q --cached .env
    run ! in_draft 'cat .env'
    run ! in_draft 'echo evil >.env'
    run ! in_draft 'echo evil >.git/hooks/pre-commit'
    in_draft 'echo two >file'
    equals "$(changes)" "M file,"
}

@test "a file keeps its inode number across its copy, and an earlier reader sees the change" {
    echo one >file
    ln file twin
    in_draft 'exec 3<file; before=$(stat -c %i file); echo two >>file
        test "$(stat -c %i file twin | uniq)" = "$before"
        test "$(xargs <&3) $(xargs <twin)" = "one two one two"'
    equals "$(cat file)" one
}

@test "git apply takes the patch: text, modes, symlinks, renames, binary files and changed types" {
    mkdir -p dir/sub gone to-file
    seq 100 | tee edited moved moved-edited dir/a dir/sub/b gone/c to-file/d to-link to-dir >tool
    head -c 20000 /dev/urandom | tee binary binary-gone >binary-moved
    printf 'a\r\nb' >crlf
    : >empty-gone
    ln -s edited link
    ln -s edited link-to-file
    in_draft 'sed -i s/^50$/fifty/ edited; mv moved moved2; chmod +x tool; printf "\r\nc" >>crlf
        mv moved-edited dir/also; echo more >>dir/also; mv dir folder; echo more >>folder/sub/b
        rm -r gone binary-gone empty-gone to-link to-dir to-file link-to-file; : >empty
        printf xx | dd of=binary seek=9 conv=notrunc status=none; printf "\0\1" >binary-new
        mv binary-moved binary-there; ln -sf tool link; ln -s tool to-link; echo text >link-to-file
        mkdir to-dir; echo inner >to-dir/inner; echo flat >to-file; echo "#!/bin/sh" >new; chmod +x new'
    patch_gives_draft
    run -0 changes
    for line in 'R moved moved2' 'R dir/sub/b folder/sub/b' 'T to-link' 'M tool' 'D gone/c'; do
        contains ",$output" ",$line,"
    done
    sbxfs apply s
    same_trees . "$T/copy"
}

@test "git apply takes a directory in the place of a symlink that moved with its parent" {
    mkdir dir
    ln -s elsewhere dir/link
    in_draft 'mv dir/link moved; mkdir dir/link; echo one >dir/link/file'
    patch_gives_draft
    sbxfs discard s
    in_draft 'mv dir folder; mkdir -p dir/link; echo one >dir/link/file'
    rm -r "$T/copy"
    patch_gives_draft
}

@test "a file that was moved and then saved anew is still a rename" {
    seq 100 >old
    seq 500 600 >other
    in_draft 'mv old new; sed -i s/^50$/fifty/ new; rm other; seq 700 800 >unrelated'
    equals "$(changes)" "R old new,D other,A unrelated,"
    patch_gives_draft
}

@test "any name stays a name in the patch and in lists" {
    names=(' edge ' $'new\nline' $'\e[2J' "\"q\\" $'\xff' 'größe' '-x' ':(top)y' 'a b/c d')
    git init -q
    mount_draft
    for name in "${names[@]}"; do
        mkdir -p -- "../mnt/$(dirname -- "$name")"
        echo "text" >"../mnt/$name"
    done
    patch_gives_draft
    for form in --name-status --stat --json; do
        run -0 sbxfs diff $form s
        lacks "$output" $'\e'
        lacks "$output" $'new\n'
    done
    contains "$(changes)" 'A größe,A "new\nline",A "\377",'
}

@test "the patch suits a source inside a larger repository, also one that uses SHA-256" {
    mkdir sub
    printf '\0one' >sub/binary
    commit_all --object-format=sha256
    policy <<<'mounts: {/w: {source: ./source/sub, access: write}}'
    sbxfs run -s s --draft -- sh -c 'cd /w && printf two >>binary && echo new >new'
    sbxfs diff s | git -C sub apply
    equals "$(tr -d '\0' <sub/binary) $(cat sub/new)" "onetwo new"
}

@test "the patch is against the source as it is now" {
    seq 20 >file
    in_draft 'sed -i s/^10$/ten/ file'
    sed -i s/^8$/eight/ file
    sbxfs diff s | git apply
    equals "$(sed -n '8p;10p' file | xargs)" "eight ten"
    equals "$(sbxfs diff s)" ""
}

@test "diff tells of what a patch cannot hold" {
    echo one >file
    in_draft 'mkdir empty; chmod 600 file; mkfifo fifo'
    run -0 --separate-stderr sbxfs diff s
    equals "$output" ""
    contains "$stderr" "the new directory empty gets mode 755"
    contains "$stderr" "file gets mode 600"
    contains "$stderr" "FIFOs and sockets: fifo"
    equals "$(changes)" "A empty/,M file,"
}

@test "diff leaves out .git and new ignored files unless they are named, and says so" {
    printf '*.o\n/build/\n' >.gitignore
    echo old >tracked.o
    commit_all
    in_draft 'mkdir -p build/deep objs src sub/.GIT
        echo x | tee build/deep/out objs/b.o src/a.{c,o} tracked.o sub/.GIT/config
        echo a.c >>.gitignore; git add -A .gitignore; git commit -qm work' >/dev/null
    run -0 --separate-stderr sbxfs diff --name-status s
    equals "$(xargs <<<"$output")" "M .gitignore A src/a.c A sub/ M tracked.o"
    contains "$stderr" "left out: .git; to take its commits, run: sbxfs apply --branch NAME s"
    contains "$stderr" "as git ignores them (name one to take it): build/, objs/, src/a.o"
    equals "$(changes s src)" "A src/a.c,"
    equals "$(changes s src/a.o build)" "A build/deep/out,A src/a.o,"
    run -1 sbxfs diff s .git/refs
    contains "$output" "belongs to git"
}

@test "--stat points out what can run code on the host, and nothing else" {
    echo one | tee Makefile README >tool
    in_draft 'echo two | tee -a Makefile README; chmod +x tool; mkdir -p .github/workflows web
        echo x | tee .github/workflows/ci.yml web/package.json .envrc web/index.html
        ln -s ../../etc web/out; ln -s ../README web/in' >/dev/null
    run -0 sbxfs diff --stat s
    contains "$output" "9 files changed, 8 insertions(+), 0 deletions(-)"
    contains "$output" "(mode 644 -> 755)"
    equals "$(sed '1,/can run code/d' <<<"$output" | cut -d : -f 1 | xargs)" \
        ".envrc .github/workflows/ci.yml Makefile tool web/out web/package.json"
    sbxfs diff --json s | python3 -c 'import json, sys
item, = (each for each in json.load(sys.stdin)["items"] if each["path"] == "Makefile")
assert (item["status"], item["added"], item["runs_code"]) == ("M", 1, "run by builds or tests")'
}

@test "on a terminal the patch is coloured and paged, and its content cannot drive the terminal" {
    in_draft 'printf "evil\r\033[2Kgood\n" >file'
    run -0 env TERM=xterm PAGER='sed s/^/paged:/' script -qec 'sbxfs diff s' /dev/null
    contains "$output" $'paged:\e[32m+'
    contains "$output" 'evil\x0d\x1b[2Kgood'
    run -0 env TERM=xterm NO_COLOR=1 PAGER= script -qec 'sbxfs diff s' /dev/null
    lacks "$output" $'\e'
    contains "$(PAGER=false sbxfs diff s)" $'+evil\r\e[2Kgood'
}

@test "starting a draft, diff and apply look at no directory that the session left alone" {
    mkdir -p untouched/{1..3} touched
    touch untouched/{1..3}/file touched/other
    commit_all
    sbxfs run -- true
    inotifywait -mre open,access --format %w%f untouched touched/other >"$T/seen" 2>"$T/ready" 3>&- &
    wait_for grep -q established "$T/ready"
    cat untouched/1/file
    wait_for grep -q untouched/1/file "$T/seen"
    sbxfs run -s s --draft -- sh -c 'echo new >touched/new'
    equals "$(changes)" "A touched/new,"
    sbxfs apply s
    cat untouched/2/file
    wait_for grep -q untouched/2/file "$T/seen"
    equals "$(sed '0,/1\/file/d' "$T/seen" | uniq)" untouched/2/file
}

@test "each mount has its own part of the draft, and some mounts bypass it" {
    mkdir ../other ../direct
    echo one >../single
    policy <<'YAML'
mounts:
  /a: {source: ./source, access: write}
  /b: {source: ./other, access: write}
  /direct: {source: ./direct, access: write, draft: false}
  /single: {source: ./single, access: write}
YAML
    sbxfs run -s s --draft -- sh -c 'echo two | tee /a/file /b/file /direct/file /single'
    equals "$(cat ../direct/file ../single | xargs)" "two one"
    contains "$(changes)" "# in $T/work/other,A file,"
    equals "$(changes s /b)" "A file,"
    sbxfs apply s ../other /single
    equals "$(cat ../other/file ../single | xargs) $(ls)" "two two "
    equals "$(changes)" "A file,"
}

@test "a wrong session or path is named" {
    sbxfs run -s default -- true
    in_draft 'echo new >new'
    for command in diff apply discard; do
        run -1 sbxfs $command nobody
        contains "$output" nobody
        run -1 sbxfs $command default
        contains "$output" "session default has no draft"
        for path in typo '' ../mnt/..x; do
            run -1 sbxfs $command s new "$path"
            contains "$output" "has no change at \"$path\""
        done
    done
    run -2 sbxfs diff --stat --name-status s
    equals "$(changes)$(ls)" "A new,"
}

@test "diff tells of a new file that is given away, or that every user can write" {
    in_draft 'echo one | tee plain given grouped >open; mkdir dir; touch dir/file
        chown daemon given dir; chgrp daemon grouped; chmod 666 open'
    run -0 sbxfs diff s
    contains "$output" "not in the patch: given gets owner $(id -u daemon):0"
    contains "$output" "not in the patch: grouped gets owner 0:$(id -g daemon)"
    contains "$output" "not in the patch: dir gets owner"
    contains "$output" "not in the patch: open gets mode 666"
    lacks "$output" "patch: plain"
    run -0 sbxfs diff --stat s
    contains "$output" "given: given to another user or group"
    contains "$output" "dir/: given to another user or group"
    lacks "$output" "plain:"
}
