# Commits that were made in drafts.
load drafts

@test "ten drafts with commits work side by side, and apply one after another" {
    seq 100 >shared
    commit_all
    jobs=()
    for n in {1..10}; do
        sbxfs run -s "d$n" --draft -- sh -c "sed -i 's/^${n}0\$/draft $n/' shared && echo $n >own-$n &&
            git add -A && git commit -qm 'work $n' && test \"\$(ls | xargs)\" = 'own-$n shared'" 3>&- &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
    equals "$(git status --short)$(git log --format=%s)" start
    for n in {1..10}; do
        sbxfs apply --branch "topic-$n" "d$n"
        equals "$(git log --format=%s "topic-$n" | xargs)" "work $n start"
        sbxfs apply "d$n"
        sbxfs close "d$n"
    done
    equals "$(grep -c draft shared) $(cat own-* | wc -l)" "10 10"
    git fsck --strict
}

@test "--branch brings in commits and touches no file, also after a gc in the draft" {
    echo one >file
    commit_all
    in_draft 'git checkout -qb topic; echo two >file; git commit -qam second; git gc -q
        echo three >file; git commit -qam third; echo four >file'
    run -0 sbxfs apply --branch taken s
    contains "$output" "made branch taken with 2 commits"
    contains "$output" "left out: 1 uncommitted change"
    equals "$(git show taken:file) $(cat file) $(git branch --format='%(refname:short)' | xargs)" "three one main taken"
    equals "$(git status --short)" ""
    git fsck --strict
    run -1 sbxfs close s

    in_draft 'git commit -qam fourth'
    sbxfs apply --branch again s
    sbxfs close s
}

@test "--branch refuses a bad or taken name, and a draft without commits" {
    echo one >file
    commit_all
    in_draft 'echo two >file'
    run -1 sbxfs apply --branch new s
    contains "$output" "has no new commits"
    in_draft 'git commit -qam work'
    run -1 sbxfs apply --branch main s
    contains "$output" "has a branch main already"
    for name in ../x 'a b' --force HEAD ''; do
        run -1 sbxfs apply --branch="$name" s
        contains "$output" "is not a valid branch name"
    done
    equals "$(git for-each-ref --format='%(subject)')" start
}

@test "--branch works from a linked worktree, with SHA-256, and for a first commit" {
    echo one >file
    commit_all --object-format=sha256
    git worktree add -q ../linked
    cd ../linked
    sbxfs run -s s --draft -- sh -c 'echo two >file && git commit -qam work'
    equals "$(changes)" "M file,"
    sbxfs apply --branch taken s
    equals "$(git log --format=%s taken | xargs) $(git log --format=%s)" "work start start"
    sbxfs close s

    git init -q ../unborn
    cd ../unborn
    sbxfs run -s s --draft -- git commit -q --allow-empty -m first
    sbxfs apply --branch taken s
    equals "$(git log --format=%s taken)" first
}

@test "nothing that a draft puts in git's config, hooks or attributes runs on the host" {
    echo one >file
    commit_all
    config=$(cat .git/config)
    # Unlike the built-in policy, this one lets a session write all of .git.
    policy <<<'mounts: {/w: {source: ./source, access: write}}'
    printf '#!/bin/sh\ntouch %s/ran\n' "$T" >"$T/evil"
    chmod +x "$T/evil"
    mount.fuse.sbxfs ../policy.yaml ../mnt -o session=s,draft
    (
        cd ../mnt/w
        echo two >file
        echo '* filter=evil diff=evil merge=evil' | tee .git/info/attributes >.gitattributes
        git init -q nested
        git add file .gitattributes
        git commit -qm work
        for key in core.{fsmonitor,pager,sshCommand,alternateRefsCommand} uploadpack.packObjectsHook \
            filter.evil.{clean,smudge} diff.evil.{command,textconv} merge.evil.driver; do
            git config "$key" "$T/evil"
        done
        cp .git/config nested/.git/
        for hook in reference-transaction post-{checkout,merge,index-change} pre-auto-gc; do
            cp "$T/evil" ".git/hooks/$hook"
        done
        git status >/dev/null 2>&1 || true
        mkfifo .git/objects/info/alternates .git/objects/pack/pack-0.idx
    )
    rm "$T/ran" # The trap works.
    sbxfs diff s >/dev/null
    sbxfs apply --branch taken s
    sbxfs apply s
    git status >/dev/null
    [[ ! -e $T/ran && ! -e nested/.git && ! -e .git/hooks/post-merge ]]
    equals "$(git show taken:file) $(cat file) $(cat .git/config)" "two two $config"
}

@test "--branch refuses a commit that holds a .git, a forged object, and one of another repository" {
    echo one >file
    commit_all
    git init -q "$T/private"
    git -C "$T/private" commit -q --allow-empty -m private
    refused() {
        run -1 sbxfs apply --branch taken s
        contains "$output" "cannot make the branch taken"
        run ! git rev-parse -q --verify taken
        git fsck --strict
        sbxfs discard s
    }
    in_draft 'tree=$(printf "100644 blob %s\t.git\n" $(git rev-parse HEAD:file) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m evil $tree)'
    refused
    in_draft 'echo two >file; git commit -qam work; place() { echo .git/objects/${1:0:2}/${1:2}; }
        cp -f $(place $(echo forged | git hash-object -w --stdin)) $(place $(git rev-parse HEAD:file))'
    refused
    in_draft "echo $T/private/.git/objects >.git/objects/info/alternates
        echo $(git -C "$T/private" rev-parse HEAD) >.git/refs/heads/main"
    refused
    in_draft 'echo two >file; git commit -qam work'
    sbxfs apply --branch taken s
}

@test "asking about a draft's commits makes a partial clone fetch nothing" {
    echo one >file
    commit_all
    git init -q --bare "$T/origin"
    git remote add origin "$T/origin"
    git config remote.origin.promisor true
    git config remote.origin.uploadpack "touch $T/ran; false"
    git config protocol.file.allow always
    export GIT_NO_LAZY_FETCH=0
    missing=$(echo missing | git hash-object --stdin)
    run ! git cat-file -e "$missing"
    rm "$T/ran" # The trap works.
    in_draft "echo $missing >.git/refs/heads/topic"
    run -0 sbxfs diff s
    contains "$output" "to take its commits"
    [[ ! -e $T/ran ]]
}

@test "--branch follows no symlink and no pointer that a session without a draft left in a repository" {
    echo one >file
    commit_all
    git init -q "$T/other"
    git -C "$T/other" commit -q --allow-empty -m other
    echo untouched >"$T/outside"
    sbxfs run -s direct -- sh -ec 'git init -q inner; cd inner; git commit -q --allow-empty -m start'
    in_draft 'git -C inner commit -q --allow-empty -m work'
    sbxfs run -s direct -- ln -s "$T/outside" inner/.git/logs/refs/heads/work
    run sbxfs apply --branch work s
    equals "$(<"$T/outside") $status" "untouched 1"
    contains "$output" "logs/refs/heads/work is a symlink"
    rm inner/.git/logs/refs/heads/work
    sbxfs run -s direct -- sh -c "echo $T/other/.git >inner/.git/commondir"
    run -1 sbxfs apply --branch work s
    rm inner/.git/commondir
    sbxfs apply --branch work s

    sbxfs discard s
    in_draft 'git init -q made; git -C made commit -q --allow-empty -m made'
    sbxfs run -s direct -- sh -c "mkdir made; echo gitdir: $T/other/.git >made/.git"
    run sbxfs apply --branch made s
    equals "$(git -C "$T/other" branch --list work made) $status" " 1"
}

@test "root's --branch hands another user nothing from a repository that only root can read" {
    mkdir -m 700 "$T/private"
    (cd "$T/private" && echo secret >file && commit_all)
    id=$(git -C "$T/private" rev-parse HEAD)
    echo one >file
    commit_all
    echo "$T/private/.git/objects" >.git/objects/info/alternates
    chown -R nobody:nogroup .
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {s: {user: nobody}}}'
    sbxfs run -s s --draft -C /w -- sh -c "git commit -q --allow-empty -m own; echo $id >.git/refs/heads/other"
    run -1 sbxfs apply --branch other --from other s
    run ! as_user git show "$id:file"
    sbxfs apply --branch own s
    equals "$(as_user git log --format=%s own | xargs)" "own start"
}
