# New directories that ignore themselves.
load drafts

CACHE='mkdir -p .pytest_cache/v; printf "# By pytest.\n*\n" >.pytest_cache/.gitignore
    echo x >.pytest_cache/v/ids'

@test "diff and apply leave out a new directory that ignores itself, and say so" {
    echo one >file
    commit_all
    as_ordinary_user
    in_draft "$CACHE; echo two >file; mkdir -p new/.venv; printf '*\r\n' >new/.venv/.gitignore
        echo code >new/code"
    equals "$(changes)" "M file,A new/code,"
    for command in diff apply; do
        run -0 as_user sbxfs $command s
        contains "$output" "as they ignore themselves (name one to take it): .pytest_cache/, new/.venv/"
        lacks "$output" "git ignores them"
    done
    equals "$(find . -name .git -prune -o -print | sort | xargs)" ". ./file ./new ./new/code"
    in_draft 'test -e .pytest_cache/v/ids'
    as_user sbxfs close s
}

@test "naming a directory that ignores itself takes it, also in a source without git" {
    in_draft "$CACHE"
    equals "$(changes)" ""
    equals "$(changes s .pytest_cache/v)" "A .pytest_cache/v/ids,"
    run -0 sbxfs apply s .pytest_cache
    equals "$output" "applied 2 changes"
    same_trees .pytest_cache ../mnt/.pytest_cache
}

@test "a directory is not left out if it has an exception, is the host's, or holds the host's files" {
    mkdir old before
    echo one | tee moved >before/file
    commit_all
    in_draft 'mkdir kept holder narrow linked; mv before after; mv moved holder
        printf "*\n!.gitignore\n" >kept/.gitignore; echo "*.o" >narrow/.gitignore
        echo "*" | tee {old,holder,after}/.gitignore >all; ln -s ../all linked/.gitignore'
    run -0 sbxfs apply s
    lacks "$output" "left out"
    ls {kept,holder,narrow,linked,old,after}/.gitignore holder/moved after/file
}
