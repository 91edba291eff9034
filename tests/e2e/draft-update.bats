# sbxfs update: a pinned draft takes in what the host has done.
load update

# usage: refused TEXT...   An update fails with these messages, and leaves the draft as it was.
refused() {
    local before text
    before=$(whole_draft)
    run -1 sbxfs update s
    for text; do contains "$output" "$text"; done
    equals "$(whole_draft)" "$before"
}

@test "the job's commits, staged and unstaged changes end up on the host's commits" {
    make_repository
    pin
    job 'commit a 1 job1; commit a 2 job2; edit b 1 staged; git add b; edit b 3 unstaged
        echo new >planned; git add -N planned; git update-index --assume-unchanged dir/c'
    commit a 9 host1
    commit b 9 host2
    edit dir/c 5 uncommitted
    echo staged >hosts
    git add hosts
    before=$(snapshot .git && snapshot .)
    run -0 sbxfs update s
    equals "${lines[0]}" "updated the draft of session s; merged 2 files; replayed 2 commits"
    equals "$(snapshot .git && snapshot .)" "$before"
    equals "$(job 'git fsck 2>&1 | grep -v "dangling blob" || true; git ls-files -v dir; git log -1 --format=%s main@{1} HEAD@{1}
        git update-index --no-assume-unchanged dir/c')" $'h dir/c\njob2'
    equals "$(summary)" "main: job2 job1 host2 host1 start,MM b, M dir/c,A  hosts, A planned"
    equals "$(job 'echo $(cat a) / $(git show :b) / $(cat b)')" \
        "job1 job2 3 4 5 6 7 8 host1 / staged 2 3 4 5 6 7 8 host2 / staged 2 unstaged 4 5 6 7 8 host2"
    equals "$(changes)" "M a,M b,A planned,"
    lacks "$(sbxfs diff s 2>&1 | grep '^[-+]')" host
    contains "$(sbxfs log -s s)" "update: finished"
    run -0 sbxfs update s
    equals "$output" "the draft of session s is up to date"

    commit a 7 host3
    before=$(whole_draft)
    run -0 sbxfs update --json s
    equals "$(jq -c 'del(.previous)' <<<"$output")" \
        '{"session":"s","pinned":true,"updated":true,"merged":1,"replayed":2,"dropped":0,"conflicts":[]}'
    sbxfs apply --branch taken s
    equals "$(git log --format=%s taken | xargs)" "job2 job1 host3 host2 host1 start"
    sbxfs rewind s "$(jq .previous <<<"$output")"
    equals "$(whole_draft)" "$before"
    sbxfs fork s twin
    sbxfs update twin
    equals "$(sbxfs run -s twin -- git log --format=%s -3 | xargs)" "job2 job1 host3"
}

@test "a conflict changes nothing, and names the files" {
    make_repository
    pin
    job 'commit a 1 job; commit a 1 1; edit b 1 job; edit dir/c 1 job; git add dir; edit dir/c 1 1'
    commit a 1 host
    edit b 1 host
    commit dir/c 1 host
    refused "conflict: a: commit " "conflict: b: both changed the same lines" \
        "conflict: dir/c: what is staged conflicts" "nothing was updated"
    run -1 --separate-stderr sbxfs update --json s
    equals "$(jq -r '.updated, .conflicts[].path' <<<"$output" | sort -u | xargs)" "a b dir/c false"
    job 'git reset -q --hard HEAD~2'
    sbxfs update s
    equals "$(summary) $(changes)" "main: host host start, M b "
}

@test "the job's branches, tags and stashes outlive the host's amend and pruning" {
    make_repository
    commit b 5 doomed
    git branch gone
    git branch kept
    edit a 5 old && git stash push -qm old
    pin
    job 'git switch -qc side; commit b 1 side; git tag -am note mine; git switch -q main
        git branch -qD kept; edit b 2 x; git stash push -qm job; git switch -qc work; commit a 1 job
        git gc -q --prune=now'
    git reset -q --hard HEAD~
    commit dir/c 1 amended
    git branch -qD gone
    git tag theirs
    edit a 6 new && git stash push -qm new
    git stash drop -q 'stash@{1}'
    git reflog expire --expire=now HEAD main
    git gc -q --prune=now
    sbxfs update s
    equals "$(summary) $(changes)" "work: job amended start M a,"
    equals "$(job 'git for-each-ref --format="%(refname:short)=%(subject)" refs/heads refs/tags' | xargs)" \
        "main=amended side=side work=job mine=note theirs=amended"
    equals "$(job 'git stash list --format=%gs; git log --format=%s mine' | xargs)" \
        "On main: job On main: new side doomed start"
}

@test "a draft follows the host's pull and switch, on a branch, detached or without commits" {
    make_repository
    git clone -q . ../upstream
    git remote add origin ../upstream
    pin
    job 'edit a 1 job; git status >/dev/null'
    (cd ../upstream && commit a 9 pulled)
    git pull -q origin main
    sbxfs update s
    equals "$(summary) $(job 'git log -1 --format=%s origin/main')" "main: pulled start, M a pulled"
    job 'git commit -qam job'
    git switch -qc topic HEAD~
    commit b 1 topic
    sbxfs update s
    equals "$(summary) $(job 'git log -1 --format=%s main')" "topic: job topic start pulled"
    job 'git switch -q --detach'
    git switch -q main
    sbxfs update s
    equals "$(summary) $(changes)" ": job pulled start M a,"
    job 'git switch -q topic; git commit -q --allow-empty -m other; git switch -q main'
    git switch -q topic
    sbxfs update s
    equals "$(summary) $(job 'git log -1 --format=%s topic')" "main: topic start other"
}

@test "merge commits keep their shape and what was resolved in them, and an amend its change" {
    make_repository
    pin
    job 'git switch -qc side; commit a 1 side; git switch -q main; commit a 1 main
        git merge -q side >/dev/null || { git checkout -q --ours a; edit a 1 both; git commit -qam merge; }'
    commit a 9 host
    sbxfs update s
    equals "$(summary) $(job 'echo $(git show HEAD:a)')" \
        "main: merge side main host start both 2 3 4 5 6 7 8 host"
    job 'git reset -q --hard HEAD~2; edit b 1 job; git commit -qa --amend -m amended'
    commit b 9 later
    sbxfs update s
    equals "$(summary) $(changes)" "main: amended later host start M b,"
}

@test "an unfinished rebase or merge, another line of history and a tag of both are refused" {
    make_repository
    git branch old
    commit b 1 second
    pin
    commit b 9 host
    job 'git switch -qc side; commit a 1 side; git switch -q main; commit a 1 main
        ! git merge side >/dev/null'
    refused "the draft is in the middle of a merge"
    job 'git merge --abort; ! git rebase side &>/dev/null'
    refused "the draft is in the middle of a rebase"
    job 'git rebase --abort; git switch -q old'
    refused "old in the draft does not build on"
    job 'git switch -q main; git tag v1'
    git tag v1
    refused "different values for refs/tags/v1"
    job 'git tag -d v1 >/dev/null'
    git bisect start >/dev/null
    refused "the host is in the middle of a bisection"
    git bisect reset
    sbxfs update s
    equals "$(summary)" "main: main host second start"
}

@test "a damaged repository in the draft is an error that names the cause" {
    make_repository
    pin
    commit a 9 host
    job 'commit a 1 job; ln -s /etc/passwd .git/refs/heads/link'
    run -1 sbxfs update s
    contains "$output" ".git/refs/heads/link is not a regular file"
    job 'rm .git/refs/heads/link; mv .git/index saved; echo junk | tee .git/index >.git/refs/junk'
    run -1 sbxfs update s
    contains "$output" "cannot replay the commits of $PWD/.git: git diff-index failed"
    job 'mv saved .git/index'
    sbxfs update s
    equals "$(job 'cat .git/refs/junk; git log --format=%s' | xargs)" "junk job host start"
}

@test "commits that the host has merged, picked or squashed are not replayed again" {
    make_repository
    pin
    for how in 'merge -q --no-ff -m taken take' 'cherry-pick take~ take' 'merge -q --squash take'; do
        git branch -qD take || true
        job "commit a 1 first$((++n)); echo $n >brief; git add brief; commit a 1 second$n
            git commit -qa --amend --no-edit"
        sbxfs apply --branch take s
        job "git rm -q brief; edit a 1 third$n; git commit -qam third$n"
        commit b 1 "host$n"
        # shellcheck disable=SC2086
        git $how
        git commit -qm squashed || true
        commit a 9 "later$n"
        sbxfs update s
        equals "$(summary) $(changes)" "main: third$n $(git log --topo-order --format=%s | xargs) M a,D brief,"
        sbxfs apply s
        git commit -qam "applied$n"
        run -0 sbxfs update s
        contains "$output" "dropped 1 commit that the host has"
        equals "$(summary) $(changes)" "main: $(git log --topo-order --format=%s | xargs) "
    done
}

@test "what the host has applied, or had left uncommitted, gives way to the host's commit of it" {
    make_repository
    edit b 1 begun
    edit dir/c 9 begun
    pin
    job 'edit dir/c 1 job; git commit -qam all; commit a 1 early; edit a 1 late'
    sbxfs apply s a
    edit b 1 finished
    edit dir/c 9 finished
    git commit -qam host
    sbxfs update s
    equals "$(summary) $(changes)" "main: all host start M dir/c,"
    equals "$(job 'echo $(git show HEAD:dir/c)')" "job 2 3 4 5 6 7 8 finished"

    # A commit that left the host's lines out must not come to revert them.
    edit a 5 begun
    sbxfs update s
    job 'cp a saved; git checkout -q a; commit a 6 beside; mv saved a; edit a 6 beside'
    git commit -qam begun
    refused "conflict: a: commit "
}

@test "a source without git is merged, with renames, types, modes and removed directories" {
    mkdir gone moved
    seq 9 | tee a old flat gone/x >moved/y
    pin
    job 'edit a 1 job; chmod +x a; mv old new; rm -r gone flat; mkdir -p flat/in empty; ln -s a flat/link
        mv moved there; mkfifo pipe; echo job >mine; ln mine twin'
    edit a 9 host
    edit old 9 host
    edit moved/y 9 host
    echo host | tee gone/added >theirs
    sbxfs update s
    equals "$(job 'find . -mindepth 1 -printf "%P:%y\n" | sort' | xargs)" \
        "a:f empty:d flat/in:d flat/link:l flat:d gone/added:f gone:d mine:f new:f pipe:p theirs:f there/y:f there:d twin:f"
    equals "$(job 'echo $(head -1 a; tail -qn1 a new there/y; stat -c %a a; stat -c %h twin)')" \
        "job host host host 755 2"
    lacks "$(sbxfs diff s 2>&1 | grep '^[-+]')" host
    edit old 5 again
    sbxfs update s
    sbxfs apply s
    equals "$(xargs <new) $(ls gone)" "1 2 3 4 again 6 7 8 host added"
}

@test "ignored files that both have written are no conflict, and the draft keeps its own" {
    echo '*.o' >.gitignore
    make_repository
    echo old | tee a.o >dir/c.o
    pin
    job 'echo job | tee a.o >b.o; rm -r dir'
    echo host | tee a.o >b.o
    commit a 1 host
    sbxfs update s
    equals "$(job 'echo $(cat a.o b.o) *') $(summary)" "job job a a.o b b.o main: host start, D dir/c"
}

@test "linked worktrees are updated, and those that the job made stay where they are" {
    make_repository
    git worktree add -q ../linked
    cd ../linked
    pin
    job 'commit a 1 job; git worktree add -q inner; cd inner; commit b 1 inner'
    commit a 9 host
    (cd ../source && commit b 9 main)
    sbxfs update s
    equals "$(summary)" "linked: job host start,?? inner/"
    equals "$(job 'git log -1 --format=%s main; cd inner; git status -s; git log --format=%s' | xargs)" \
        "main inner job start"
}

@test "a submodule's commits are replayed, and the superproject's point to the new ones" {
    (mkdir ../library && cd ../library && make_repository)
    make_repository
    git -c protocol.file.allow=always submodule -q add ../library sub
    git commit -qm added
    pin
    job '(cd sub && commit a 1 job); git commit -qam bump'
    (cd sub && commit a 9 host)
    git commit -qam theirs
    sbxfs update s
    equals "$(summary) $(changes)" "main: bump theirs added start M sub/a,"
    equals "$(job 'cd sub; git fsck 2>&1; git log --format=%s' | xargs)" "job host start"
}

@test "an update runs none of the job's hooks, filters or merge drivers, and git only in a sandbox" {
    make_repository
    policy <<<"mounts: {/project: {source: $PWD, access: write}}"
    pin
    job "cd /project; commit a 1 job; echo '* merge=x filter=x diff=x' | tee .gitattributes >.git/info/attributes
        git add .; git commit -qm attributes
        for key in merge.x.driver filter.x.clean filter.x.smudge diff.x.textconv core.fsmonitor; do
            git config \$key 'touch $T/ran; kill -9 \$PPID'
        done
        for hook in reference-transaction post-index-change post-rewrite; do
            printf '#!/bin/sh\ntouch $T/ran; exit 1' >.git/hooks/\$hook; chmod +x .git/hooks/\$hook
        done"
    commit a 9 host
    git config host.note kept
    # The sandbox has no $T/bin, so this git sees what runs outside it.
    mkdir "$T/bin"
    printf '#!/bin/sh\necho "$PWD $*" >>%s\nexec /usr/bin/git "$@"\n' "$T/calls" >"$T/bin/git"
    chmod +x "$T/bin/git"
    PATH=$T/bin:$PATH sbxfs update s
    [[ ! -e $T/ran ]]
    equals "$(cut -d' ' -f1 "$T/calls" | sort -u)" "$PWD"
    equals "$(job 'cd /project; git log --format=%s; git config host.note; ls .git/hooks/post-rewrite
        git config --get-regexp driver | wc -l' | xargs)" \
        "attributes job host start kept .git/hooks/post-rewrite 1"
}

@test "an ordinary user updates a repository with SHA-256, read-only files and a tracked secret" {
    echo secret >.env
    make_repository --object-format=sha256
    as_ordinary_user
    pin
    job 'commit a 1 job; chmod 444 a; mkdir shut; echo x >shut/x; chmod 555 shut'
    as_user bash -ec "$(declare -f edit commit); commit a 9 host"
    as_user sbxfs update s
    equals "$(summary) $(job 'stat -c %a a shut' | xargs)" "main: job host start,?? shut/ 444 555"
    job '! cat .env 2>/dev/null; git stash -q; git commit -qa --allow-empty -m more'
}

@test "a profile's user can go on committing, in a repository with a reftable" {
    use_new_git
    make_repository --ref-format=reftable
    cat ~/.gitconfig >>.git/config
    chown -R nobody:nogroup .
    git config --global safe.directory '*'
    policy <<<"{mounts: {$PWD: {source: $PWD, access: write}}, system: [/opt/sbxfs-test/git],
        profiles: {default: {user: nobody}}}"
    pin
    job 'commit a 1 job; edit b 1 x; git stash -q; git tag mine'
    commit a 9 host
    git tag theirs
    chown -R nobody:nogroup .
    sbxfs update s
    job 'commit a 2 more'
    equals "$(summary) $(job 'git tag; git stash list | wc -l' | xargs)" \
        "main: more job host start mine theirs 1"
}

@test "a draft that is not pinned has nothing to update, and a session without one is an error" {
    make_repository
    sbxfs run -s s --draft -- touch new
    run -0 sbxfs update s
    contains "$output" "nothing to update: the draft of session s is not pinned"
    equals "$(sbxfs update --json s | jq .pinned) $(changes)" "false A new,"
    job 'commit a 1 job'
    commit a 9 host
    script -qec 'sbxfs update s' "$T/screen"
    contains "$(<"$T/screen")" "sbxfs: replaying commits"
    equals "$(summary)" "main: job host start,?? new"
    sbxfs run -s direct -- true
    run -1 sbxfs update direct
    contains "$output" "has no draft"
}
