# The checked writes of git's config.
# shellcheck disable=SC2016
load common
load git-config

setup() {
    common_setup
    repository seed
    git -C seed branch theirs && git -C seed branch other
    git clone -q --bare seed origin.git
    git clone -q origin.git project
    cd project || return
    flags=(--write "$T/work/origin.git")
}

everyday='
    git switch -q theirs
    git checkout -q --track origin/other
    git switch -qc topic && git push -qu origin topic && git push -q
    git branch -m theirs renamed && git branch -c renamed copy
    git branch -qd other
    git branch -q local && git branch -qu main local
    git branch --unset-upstream copy
    git remote add fork https://example.invalid/a%20b/fork.git
    git remote add --no-tags -t main mine git@example.invalid:me/project.git
    git config lfs.repositoryformatversion 0
    git init -q --template=
    git config --local --list | sort'

# The same commands outside the sandbox, in a copy.
expected() {
    cp -a "$T/work" "$T/saved"
    bash -ec "$everyday" 2>/dev/null
    local here=$PWD
    cd / && rm -rf "$T/work" && mv "$T/saved" "$T/work" && cd "$here" || return
}

acts_as_outside() {
    expected >"$T/expected"
    run -0 --separate-stderr inside "$everyday"
    equals "$output" "$(cat "$T/expected")"
    # shellcheck disable=SC2154
    lacks "$stderr" "not allowed"
    lacks "$stderr" error
}

@test "tracking, renaming and deleting branches, and adding remotes, work as outside" {
    git config branch.theirs.note kept
    chmod 640 .git/config
    acts_as_outside
    equals "$(git config --local --list | sort)" "$output"
    equals "$(stat -c %a .git/config) $(find .git -name '*.lock' -o -name '.sbxfs*')" "640 "
}

@test "they work with a newer git, in a linked worktree" {
    with_new_git
    git worktree add -q ../linked
    cd ../linked
    acts_as_outside
    equals "$(git config branch.topic.merge)" refs/heads/topic
}

@test "they work in a draft, which keeps them from the host and names what it leaves out" {
    flags+=(--draft -s task)
    cp .git/config "$T/before"
    acts_as_outside
    git config owner.added since
    inside 'echo job >new; git add new; git commit -qm job'
    for command in "diff task" "apply --branch taken task" "apply task"; do
        # shellcheck disable=SC2086
        run -0 sbxfs $command
        contains "$output" "branch.topic.merge=refs/heads/topic"
        lacks "$output" owner.added
    done
    sbxfs undo
    equals "$(inside 'git config branch.topic.remote')" origin
    git config --remove-section owner
    cmp .git/config "$T/before"
}

@test "they work for an ordinary user, and under a policy that shows the project elsewhere" {
    policy <<<"mounts: {/project: {source: project, access: write, protect: [git]}}"
    give_to_user
    run -1 as_user sbxfs run -- sh -c 'cd /project; git switch -q theirs; ! git config a.b c; exit 1'
    contains "$output" "git's setting a.b"
    equals "$(as_user git config branch.theirs.remote)" origin
}

@test "the owner's own rule on the config wins" {
    for level in read-only deny ask; do
        policy <<<"{mounts: {/project: {source: project, access: write, protect: [git]}},
            rules: {$level: [/project/.git/config]}}"
        run ! sbxfs run -- git -C /project config branch.main.rebase true
        run -1 git config branch.main.rebase
    done
    [[ ! -e .git/config.lock ]]
    policy <<<"mounts: {/project: {source: project, access: write, protect: [git]}}"
    sbxfs run -- git -C /project config branch.main.rebase true
}

@test "no key makes the host's git run code or reach another remote, though each would" {
    printf '#!/bin/sh\necho ran >>%s\nexit 1\n' "$T/ran" >tool && chmod +x tool
    git clone -q --bare ../seed decoy && cp tool decoy/hooks/pre-receive
    mkdir hooks && cp tool hooks/pre-commit
    printf '[core]\nfsmonitor = ./tool\n' >included
    echo 'file filter=x diff=x' >.gitattributes
    git remote add far ssh://example.invalid/far
    cp .git/config "$T/before"
    # A setting, and a command with which the host's git then runs the tool.
    cat >"$T/cases" <<CASES
core.fsmonitor ./tool|status
core.hooksPath hooks|commit --allow-empty -m x
core.editor ./tool|commit --allow-empty
core.sshCommand ./tool|fetch far
include.path ../included|status
includeIf.onbranch:main.path ../included|status
alias.x !./tool|x
filter.x.clean ./tool|hash-object file
diff.x.textconv ./tool|show
gpg.program ./tool|commit -S --allow-empty -m x
remote.origin.uploadpack ./tool|fetch origin
remote.origin.receivepack ./tool|push origin main:new
remote.origin.url decoy|push origin main:new
--add remote.origin.url decoy|push origin main:added
remote.origin.pushurl decoy|push origin main:new
remote.new.url decoy|push new main:new
remote.pushDefault decoy|-c push.default=current push --force
url.decoy.insteadOf $T/work/origin.git|push origin main:new
url.decoy.pushInsteadOf $T/work/origin.git|push origin main:new
branch.main.remote decoy|-c push.default=current push --force
branch.main.pushRemote decoy|-c push.default=current push --force
--remove-section remote.far|push far main:new
--rename-section remote.far remote.near|push far main:new
CASES
    cp -a decoy far
    echo more >>file && git commit -qm more file
    equals "$(sed 's/^/git config /; s/|.*//' "$T/cases" | succeeding)" ""
    cmp .git/config "$T/before"
    local setting command
    while IFS='|' read -r setting command; do
        # shellcheck disable=SC2086
        git config $setting && { git $command </dev/null >/dev/null 2>&1 || true; }
        rm "$T/ran" || { echo "$setting ran nothing" && false; }
        cp "$T/before" .git/config
    done <"$T/cases"
}

@test "a refusal names the key and says what to do" {
    run ! inside 'git config core.fsmonitor x'
    contains "$output" "git's setting core.fsmonitor: it is not among the keys"
    contains "$output" "run the git command outside the sandbox"
    [[ ! -e .git/config.lock ]]
}

@test "a name that is a remote anywhere in git's settings cannot be given to another" {
    git config --global remote.global.url https://example.invalid/global
    git config --global remote.pushDefault default
    git config remotes.group origin
    git config include.path extra && git config -f .git/extra remote.included.url /included
    mkdir -p .git/remotes .git/branches
    echo 'URL: /old' >.git/remotes/old && echo /older >.git/branches/older
    run -0 succeeding < <(
        printf 'git config remote.%s.url https://example.invalid/job\n' \
            origin Origin global default group included old older free
        printf 'git config branch.main.remote %s\n' old missing included global
        echo 'echo /job >.git/branches/older'
        echo 'echo /job >.git/branches/new'
        echo 'rm .git/remotes/old'
        echo 'git config --remove-section remote.free'
    )
    equals "$output" 'git config remote.free.url https://example.invalid/job
git config branch.main.remote included
git config branch.main.remote global'
}

@test "when the owner removes a job's remote, no branch is left to take its name for a path" {
    inside 'git remote add fork https://example.invalid/fork; git switch -q theirs
        git config branch.theirs.remote fork; git branch -M main
        git config --add branch.main.pushRemote fork; git config --add branch.main.pushRemote fork'
    equals "$(git config --get-all branch.main.remote | wc -l)" 1
    equals "$(git config --get-all branch.main.pushRemote)" fork
    git remote remove fork
    lacks "$(cat .git/config)" fork
}

@test "a draft can change, rename and remove only the remotes that it has added" {
    flags=(--draft -s task)
    run -0 inside 'git remote add a https://example.invalid/a; git remote rename a b
        git remote set-url b ssh://example.invalid/b; git config --get-regexp "^remote.b"
        git remote remove b; git remote; ! git remote set-url origin https://example.invalid/ 2>&-'
    contains "$output" 'remote.b.url ssh://example.invalid/b
remote.b.fetch +refs/heads/*:refs/remotes/b/*
origin'
}

@test "what is installed is what was checked, whatever the job does to its file afterwards" {
    inside 'python3 - <<PY
import mmap, os
text = open(".git/config", "rb").read() + b"[branch \"x\"]\n\tdescription = " + b"x" * 40 + b"\n"
fd = os.open(".git/config.lock", os.O_RDWR | os.O_CREAT | os.O_EXCL)
os.write(fd, text)
mapped = mmap.mmap(fd, 0)
os.rename(".git/config.lock", ".git/config")
mapped[-31:] = b"\n[core]\nfsmonitor = ./in-a-map\n"
mapped.flush()
os.write(fd, b"[core]\nfsmonitor = ./by-a-write\n")
PY'
    equals "$(git config branch.x.description)" "$(printf 'x%.0s' {1..40})"
    run -1 git config core.fsmonitor
}

@test "a job can touch no lock but its own, and can do nothing else with that" {
    echo host >.git/config.lock
    run -0 succeeding <<'SH'
echo x >>.git/config.lock
truncate -s 0 .git/config.lock
chmod 666 .git/config.lock
ln .git/config.lock linked
rm -f .git/config.lock
mv .git/config.lock .git/config
cp file new && mv new .git/config.lock
git branch -u origin/other
SH
    equals "$(grep -v 'git branch' <<<"$output")$(cat .git/config.lock)" host
    rm .git/config.lock
    run -0 succeeding <<'SH'
set -C; echo '[core] fsmonitor = x' >.git/config.lock
ln .git/config.lock linked
mv .git/config.lock elsewhere
mv .git/config.lock .git/config.worktree
mv .git/config.lock .git/config
rm .git/config.lock
ln -s ../file .git/config.lock
SH
    equals "$output" "set -C; echo '[core] fsmonitor = x' >.git/config.lock
rm .git/config.lock"
    equals "$(git config branch.main.merge)" refs/heads/main
}

@test "a lock that the owner has replaced is no longer the job's" {
    inside 'set -C; : >.git/config.lock'
    rm .git/config.lock && echo host >.git/config.lock
    run -1 inside 'rm -f .git/config.lock'
    contains "$output" "this session has not made that lock"
    equals "$(cat .git/config.lock)" host
}

@test "a write of the config outlasts a reload of the policy" {
    inside 'set -C; exec 3>.git/config.lock; : >ready; until [[ -e go ]]; do sleep 0.02; done
        cat .git/config >&3; printf "[branch \"b\"]\nrebase = true\n" >&3
        mv .git/config.lock .git/config' 3>&- &
    wait_for test -e ready
    git config --global core.hooksPath "$PWD/hooks"
    run -1 inside 'mkdir hooks'
    touch go && wait $!
    equals "$(git config branch.b.rebase)" true
}

@test "update merges the config by keys, and a rewind takes that back" {
    flags=(--draft --pin -s task)
    inside 'git config branch.main.rebase true; git switch -q theirs; git switch -q main'
    git remote add owners https://example.invalid/owners
    git branch -q --track other origin/other
    sbxfs checkpoint task before
    sbxfs update task
    equals "$(inside 'git config branch.main.rebase; git config branch.theirs.remote
        git config branch.other.remote; git remote' | xargs)" "true origin origin origin owners"
    sbxfs rewind task before
    equals "$(inside 'git config branch.main.rebase; git remote' | xargs)" "true origin"
}

@test "update refuses a merge of the config that the session could not have written" {
    git remote add gone https://example.invalid/gone
    flags=(--draft --pin -s task)
    inside 'git remote add fork https://example.invalid/job; git config branch.b.remote gone'
    git remote add fork https://example.invalid/owner
    run -1 sbxfs update task
    contains "$output" "both changed remote.fork.url"
    git remote remove fork && git remote remove gone
    run -1 sbxfs update task
    contains "$output" "branch.b.remote: it names no remote"
    inside 'git config --unset branch.b.remote'
    sbxfs update task
    equals "$(inside 'git remote' | xargs)" "fork origin"
}
