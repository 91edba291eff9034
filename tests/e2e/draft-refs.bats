# Which commits keep a draft from being closed, and taking them with `apply --branch --from`.
load drafts

start() {
    # A newer git may go on packing objects after a commit, and remove one that diff has listed.
    git config --global maintenance.auto false
    echo one >file
    commit_all "$@"
}

# Defines, for in_draft, "aside SUBJECT": it prints the id of a new commit that no ref holds.
ASIDE='aside() { git commit-tree -p HEAD -m "$1" "HEAD^{tree}"; };'

stays_open() {
    run -0 "${user[@]}" sbxfs apply s
    after_apply=$output
    run -1 "${user[@]}" sbxfs close s
}

# Runs each command that close suggests, as printed. The branches are called taken-1, taken-2...
follow_advice() {
    local commands command count=0
    run -1 "${user[@]}" sbxfs close s
    advice=$output
    mapfile -t commands < <(sed -nE 's/^sbxfs: .*(run|NAME): (.*--from .*)/\2/p' <<<"$advice")
    ((${#commands[@]} > 0))
    for command in "${commands[@]}"; do
        "${user[@]}" bash -ec "${command/NAME/taken-$((++count))}"
    done
}

# usage: is_kept_by REF SUBJECT   The draft stays open until the advice, which names REF, is followed.
is_kept_by() {
    contains "$("${user[@]}" sbxfs diff s 2>&1)" "--from $1"
    stays_open
    contains "$after_apply" "--from $1"
    follow_advice
    contains "$advice" "--from $1"
    contains "$("${user[@]}" git log --branches='taken-*' --format=%s)" "$2"
    "${user[@]}" sbxfs close s
    "${user[@]}" git for-each-ref --format='delete %(refname)' 'refs/heads/taken-*' |
        "${user[@]}" git update-ref --stdin
}

@test "a commit that only a tag, a note or any other ref holds keeps the draft open until it is taken" {
    start
    in_draft "$ASIDE"'git tag v1 $(aside light)'
    is_kept_by v1 light
    in_draft "$ASIDE"'git tag -am inner v2 $(aside annotated); git tag -am outer v3 v2; git tag -d v2'
    is_kept_by v3 annotated
    in_draft 'git notes add -m remark'
    is_kept_by notes/commits "Notes added"
    in_draft "$ASIDE"'git update-ref "refs/agent/it'\''s;\$x" $(aside odd)'
    is_kept_by "'agent/it" odd
    in_draft "$ASIDE"'git branch objects/a $(aside branch); git branch refs/b objects/a'
    is_kept_by objects/a branch
    in_draft "$ASIDE"'git tag -am text v4 $(aside packed); git gc -q; test ! -e .git/refs/tags/v4'
    is_kept_by v4 packed
    git fsck --strict
}

@test "so does one in an older entry of the stash, an autostash or a linked worktree's HEAD" {
    start
    as_ordinary_user
    in_draft 'echo two >file; git stash -qm older; echo three >file; git stash -qm newer'
    as_user sbxfs apply --branch newer --from stash s
    is_kept_by "'stash@{1}'" older
    equals "$(as_user git show newer:file)" three
    in_draft 'git worktree add -q --detach /tmp/linked-$$; git -C /tmp/linked-$$ commit -q --allow-empty -m linked
        rm -r /tmp/linked-$$'
    is_kept_by worktrees/linked- linked
    in_draft 'echo four >file; GIT_SEQUENCE_EDITOR="echo break >" git rebase -qi --autostash HEAD'
    is_kept_by rebase-merge/autostash autostash
}

@test "refs that name only the host's commits do not keep the draft open, even once the host rewrites those" {
    start
    echo two >file
    git stash -q
    echo three >file
    git stash -q
    git commit -q --allow-empty -m second
    in_draft 'git tag -am text v1 HEAD~; git branch other HEAD~; git stash drop -q; git gc -q'
    git commit -q --amend --allow-empty -m amended
    sbxfs apply s
    sbxfs close s
}

@test "a commit that the host stores but that none of its refs leads to is not taken" {
    start
    git commit -q --allow-empty -m abandoned
    in_draft 'git tag keep'
    git reset -q --hard HEAD~
    is_kept_by keep abandoned

    in_draft "$ASIDE"'git branch a $(aside first); git branch b $(aside second)'
    sbxfs apply --branch a --from a s
    git branch -qD a
    sbxfs apply --branch b --from b s
    is_kept_by a first
}

@test "a commit after all others were taken keeps the draft open again" {
    start
    in_draft 'git commit -q --allow-empty -m first'
    sbxfs apply --branch first s
    in_draft "$ASIDE"'git tag v1 $(aside later)'
    run -1 sbxfs close s
    is_kept_by v1 later
}

@test "commits in a submodule are found, named with their repository, and taken there" {
    git init -q "$T/library"
    git -C "$T/library" commit -q --allow-empty -m library
    start
    git -c protocol.file.allow=always submodule add -q "$T/library" deps/lib
    git commit -qm submodule
    in_draft "$ASIDE"'git branch side $(aside outer); cd deps/lib; git tag -am text v1 $(aside inner)'
    stays_open
    follow_advice
    contains "$(git -C deps/lib log --branches='taken-*' --format=%s)" inner
    contains "$(git log --branches='taken-*' --format=%s)" outer
    sbxfs close s
}

@test "commits in a repository that the session made are taken into a new one on the host" {
    start
    in_draft 'git init -q "new one"; cd "new one"; echo a >a; git add a; git commit -qm nested; cd ..
        git init -q --object-format=sha256 long; git -C long commit -q --allow-empty -m long
        git clone -q . copy; git init -q apart --separate-git-dir .git/apart
        git -C apart commit -q --allow-empty -m apart'
    stays_open
    follow_advice
    lacks "$advice" copy
    for dir in "new one" long .git/apart; do git -C "$dir" log --branches --format=%s; done >"$T/subjects"
    equals "$(xargs <"$T/subjects")" "nested long apart"
    sbxfs close s
}

@test "a ref that cannot be read keeps the draft open, and sbxfs says why" {
    start
    as_ordinary_user
    in_draft 'git commit -q --allow-empty -m work'
    as_user sbxfs apply --branch work s
    # usage: unreadable FILE CAUSE COMMAND
    unreadable() {
        in_draft "cd .git; $3"
        stays_open
        contains "$output" "cannot tell which commits the draft's $PWD/.git/$1 holds: $2"
        in_draft "rm -f .git/$1"
    }
    unreadable refs/tags/a "it is not in git's format" 'echo nonsense >refs/tags/a'
    unreadable refs/tags/a "it is not in git's format" ': >refs/tags/a'
    unreadable refs/tags/a "File too large" 'git rev-parse HEAD >refs/tags/a; truncate -s 1G refs/tags/a'
    unreadable refs/tags/a "it is not a regular file" 'mkfifo refs/tags/a'
    unreadable refs/more "it is not a regular file" 'ln -s ../elsewhere refs/more'
    unreadable refs/tags/a "Permission denied" 'git rev-parse HEAD >refs/tags/a; chmod 0 refs/tags/a'
    unreadable packed-refs "File too large" 'truncate -s 1G packed-refs'
    unreadable packed-refs "it is not in git's format" 'printf "\0\n" >packed-refs'
    unreadable logs/refs/stash "it is not in git's format" 'echo nonsense >logs/refs/stash'

    in_draft 'git tag data $(echo data | git hash-object -w --stdin)'
    stays_open
    run -1 as_user sbxfs apply --branch data --from data s
    contains "$output" "data leads to no commit"
    run -0 as_user sbxfs apply --branch last s
    contains "$output" "refs/tags/data in $PWD/.git: it is not a commit"
    in_draft 'git tag -d data; : >.git/refs/heads/main.lock'
    as_user sbxfs apply s
    as_user sbxfs close s
}

@test "when git fails, the draft stays open" {
    start
    in_draft 'git branch other'
    git hash-object --stdin <<<missing >.git/refs/heads/broken
    stays_open
    run -1 sbxfs apply --branch other --from other s
    contains "$output" "cannot tell whether the host has the commits of the draft's $PWD/.git: git rev-list failed"
    rm .git/refs/heads/broken
    PATH=/run/build sbxfs apply s
    run -1 sbxfs close s
    sbxfs apply s
    sbxfs close s
}

@test "--from takes names as git does, needs --branch, and says when it finds nothing" {
    start
    in_draft 'git checkout -qb topic; for n in 1 2 3; do echo $n >file; git commit -qam "work $n"; done
        git tag topic HEAD~; git checkout -q main'
    run -2 sbxfs apply --from topic s
    contains "$output" "--from needs --branch"
    for from in nothing '' --all ../../config main 'topic~9'; do
        run -1 sbxfs apply --branch new --from="$from" s
    done
    run -1 sbxfs apply --branch new s
    contains "$output" "run: sbxfs apply --branch NAME s --from heads/topic"
    contains "$output" "no branch was made: the draft has no new commits at HEAD"
    equals "$(git branch --format='%(refname:short)')" main
    short=$(in_draft 'git rev-parse --short heads/topic')
    count=0
    for from in 'topic 2' 'refs/heads/topic~2 1' "$short 3" 'heads/topic 3'; do
        sbxfs apply --branch "new-$((++count))" --from "${from% *}" s
        equals "$(git log -1 --format=%s "new-$count")" "work ${from#* }"
    done
    sbxfs close s
}

@test "--from leaves uncommitted changes in the way of close, and finds commits that the host's checkout hid" {
    start
    git branch other
    in_draft 'git notes add -m remark; rm file'
    run -0 sbxfs apply --branch notes --from notes/commits s
    contains "$output" "left out: 1 uncommitted change"
    run -1 sbxfs close s
    sbxfs discard s

    in_draft 'echo two >file; git commit -qam work'
    git checkout -q other
    follow_advice
    equals "$(git show taken-1:file)" two
    sbxfs close s
}

@test "diff can run beside --branch" {
    start
    in_draft "$ASIDE"'git tag -am text v1 $(aside tagged); git tag -am text v2 $(aside other)'
    while [[ ! -e $T/done ]]; do sbxfs diff s; done >"$T/diffs" 2>&1 3>&- &
    for n in {1..15}; do
        sbxfs apply --branch "taken-$n" --from v1 s 2>>"$T/diffs"
    done
    touch "$T/done"
    wait $!
    lacks "$(cat "$T/diffs")" cannot
    equals "$(find "$T/state" -path '*/sessions/*' -maxdepth 4 -name git)" ""
}

@test "in a linked worktree, the advice leads to the same refs" {
    start
    git worktree add -q ../linked
    cd ../linked
    sbxfs run -s s --draft -- sh -ec "$ASIDE"'git branch side $(aside side); git update-ref refs/worktree/own $(aside own)'
    stays_open
    follow_advice
    equals "$(git log --no-walk --branches='taken-*' --format=%s | sort | xargs)" "own side"
    sbxfs close s
}

@test "a reftable's branches, tags, stash and worktrees are read like any others" {
    use_new_git
    start --ref-format=reftable --object-format=sha256
    in_draft 'echo two >file; git commit -qam work'
    run -0 sbxfs apply --branch work s
    lacks "$output" "left out"
    equals "$(in_draft 'git log --format=%s' | xargs)" "work start"
    sbxfs close s
    in_draft "$ASIDE"'git branch side $(aside side)'
    is_kept_by side side
    in_draft 'echo two >file; git stash -qm older; echo three >file; git stash -qm newer; git gc -q'
    is_kept_by "'stash@{1}'" older
    in_draft 'git worktree add -q --detach "$T/linked"; git -C "$T/linked" commit -q --allow-empty -m linked'
    is_kept_by worktrees/linked/HEAD linked

    # The host merges its tables, and so removes some that the draft lists.
    for n in {1..200}; do echo "create refs/tags/old-$n HEAD"; done | git update-ref --stdin
    git pack-refs
    in_draft "$ASIDE"'git tag -am text v1 $(aside tagged)'
    git commit -q --allow-empty -m host
    git pack-refs
    is_kept_by v1 tagged

    in_draft 'git branch harmless'
    git commit -q --amend --allow-empty -m amended
    in_draft 'git branch -qD harmless'
    sbxfs apply s
    sbxfs close s
    git fsck --strict
}

@test "a reftable that is damaged, or that the host's git cannot read, keeps the draft open" {
    old_path=$PATH
    use_new_git
    start
    in_draft 'git init -q --ref-format=reftable inner; git -C inner commit -q --allow-empty -m inner'
    (
        PATH=$old_path
        # Only a git from before reftables can show this.
        git init -q --ref-format=reftable "$T/probe" 2>/dev/null && exit
        stays_open
        run -1 sbxfs apply --branch new s
        contains "$output" "git is older than 2.45"
    )
    damaged() {
        in_draft "rm -rf inner; git init -q --ref-format=reftable inner; cd inner
            git commit -q --allow-empty -m inner; git pack-refs; cd .git/reftable; $1"
        stays_open
        contains "$output" "cannot tell which commits the draft's $PWD/inner/.git/reftable/tables.list holds"
    }
    damaged 'truncate -s 100 ./*.ref'
    damaged 'rm ./*.ref'
    damaged 'echo ../config >>tables.list'
    # The length of the prefix that the second ref shares with the first.
    damaged 'at=$(grep -abo refs/heads/ ./*.ref | sed -n "2s/:.*//p")
        printf "\177" | dd of="$(echo ./*.ref)" bs=1 seek=$((at - 3)) conv=notrunc status=none'
}

@test "a submodule's commit that only a gitlink names keeps the draft open until it is taken" {
    git init -q "$T/library"
    git -C "$T/library" commit -q --allow-empty -m library
    start
    git -c protocol.file.allow=always submodule add -q "$T/library" lib
    git commit -qm submodule
    in_draft 'cd lib; git checkout -q --detach; git commit -q --allow-empty -m amended
        git commit -q --amend --allow-empty -m linked; git -C .. commit -qam bump; git checkout -q -'
    sbxfs apply --branch bump s
    git merge -q bump
    stays_open
    follow_advice
    equals "$(git -C lib log --branches='taken-*' --format=%s | xargs)" "linked library"
    sbxfs close s
}

@test "an endless name in a list of reftables is a malformed ref" {
    start
    in_draft 'mkdir .git/reftable; head -c 1000000 /dev/zero | tr "\0" a >.git/reftable/tables.list'
    run -0 timeout 60 sbxfs diff s
    contains "$output" "not in git's format"
}

@test "a relative entry of PATH never makes review run a git from the project" {
    start
    printf '#!/bin/sh\ntouch "%s"\nexec /usr/bin/git "$@"\n' "$BATS_TEST_TMPDIR/ran" >git
    chmod +x git
    in_draft 'echo two >file'
    PATH=.::$PATH run -0 sbxfs diff s
    contains "$output" +two
    [[ ! -e $BATS_TEST_TMPDIR/ran ]]
    PATH=$PWD:$PATH sbxfs diff s
    [[ -e $BATS_TEST_TMPDIR/ran ]]
}
