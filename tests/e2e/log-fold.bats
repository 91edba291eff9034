# On a terminal, log and watch fold what happens inside .git and ignored directories.
load drafts

on_terminal() { "${user[@]}" script -qec "$1" /dev/null | tr -d '\r'; }
shows() { wait_for grep -qsF -- "$1" "$T/screen"; }
# Without the time and the session.
events() { cut -d ' ' -f 4- | tr -s ' ' | sed "s|$PWD/||g" | grep -vE '^(note|command|exit) '; }

start() {
    printf 'build/\n*.o\n' >.gitignore
    mkdir -p build/deep
    commit_all
}

@test "log folds .git and ignored directories on a terminal, and never a denial" {
    start
    mkdir real && ln -s real link
    as_ordinary_user
    as_user sbxfs run -q -s s --pin -- sh -c 'mkdir build/a build/deep/b .git/a .git/b build/c
        mkdir .git/hooks/new; mkdir build/d; mkdir src src/a.o; mv build/a src; rm link
        mkdir link link/in; mkdir build/e; ln -s ../../elsewhere build/f'
    equals "$(on_terminal 'sbxfs log' | events | sed 's/: not allowed.*//')" \
        "folded 2 changes in .git/ (--no-fold lists them)
folded 3 changes in build/
denied create .git/hooks/new
change create build/d
change create src
change create src/a.o
change rename build/a -> src/a
change remove link
change create link
change create link/in
folded 2 changes in build/"

    whole=$(as_user sbxfs log)
    contains "$whole" build/deep/b
    lacks "$whole" folded
    equals "$(on_terminal 'sbxfs log --no-fold')" "$whole"
    equals "$(on_terminal 'sbxfs log --json')" "$(as_user sbxfs log --json)"
}

@test "under a policy file each source's git decides, and changes to git's hooks and config show" {
    start
    mkdir ../plain
    policy <<<'mounts: {/p: {source: source, access: write}, /q: {source: plain, access: write}}'
    sbxfs run -s s -- sh -c 'cd /p; seq -f build/%g 1500 | xargs mkdir; mkdir .git/a .git/b
        mkdir .git/hooks/new; chmod 600 .git/config; mkdir -p /q/build/a /q/build/b'
    equals "$(on_terminal 'sbxfs log' | events)" \
        "folded 1500 changes in /p/build/ (--no-fold lists them)
folded 2 changes in /p/.git/
change create /p/.git/hooks/new
change chmod /p/.git/config
change create /q/build
change create /q/build/a
change create /q/build/b"
}

@test "the name of a folded directory cannot drive the terminal" {
    sbxfs run -- mkdir -p $'\e[2J\n\xff'/.git/{a,b}
    run -0 on_terminal 'sbxfs log'
    contains "$output" "2 changes in '$PWD/\x1b[2J\n\xff/.git/'"
    lacks "$output" $'\e'
}

@test "watch and log --follow print a count without waiting for another record" {
    start
    mount_draft
    for command in watch "log --follow" "watch --no-fold"; do
        mkfifo "$T/keys"
        script -qfec "sbxfs $command" "$T/screen" <>"$T/keys" >/dev/null 3>&- &
        # Watch may not have asked for the log yet, but it gets all since it began.
        shows "$([[ $command == log* ]] && echo mount || echo Watching)"
        name=${command// /}
        mkdir "../mnt/build/$name"{1..20}
        if [[ $command == *no-fold ]]; then
            shows "build/${name}7"
        else
            shows "changes in $PWD/build/"
        fi
        sbxfs log --clear -s s
        sbxfs stop
        wait $! || true
        rm "$T/screen" "$T/keys"
        mount_draft
    done
}
