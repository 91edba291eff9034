# Drafts that lie over a snapshot: by --pin, or since their first change to git's state.
load drafts

job() { "${user[@]}" sbxfs run -s s --draft -- sh -ec "$1"; }
pinned() { "${user[@]}" sbxfs run -s "${2:-s}" --pin -- sh -ec "$1"; }
host() { "${user[@]}" sh -ec "$1"; }
snapshots() { echo "$SBXFS_STATE_DIR"/*/snapshots; }
pins() { find "$SBXFS_STATE_DIR"/*/sessions -name checkpoints -prune -o -name pin -print | wc -l; }
copies() { find "$(snapshots)" -mindepth 3 -type f ! -name pin | wc -l; }
# A file is shared with later snapshots only once the clock has left its ctime behind.
is_settled() { [[ -z $(find . -newerct '0.05 seconds ago') ]]; }

start() {
    mkdir dir
    seq 20 | tee host.txt job.txt both.txt >dir/file
    commit_all
}

@test "the job's commit does not take back what the host has committed since its git status" {
    start
    job 'git status'
    echo fix >>host.txt
    git commit -qam fix
    run -0 job 'echo work >>job.txt; git commit -qam work; tail -n 1 host.txt'
    contains "$output" "the host's HEAD has moved since session s was pinned; to bring its changes in, run: sbxfs update s"
    equals "${lines[-1]} $(changes)" "20 M job.txt,"
    sbxfs apply --branch work s
    git merge -q --no-edit work
    equals "$(tail -qn 1 host.txt job.txt | xargs)" "fix work"
}

@test "a draft that only reads git's state, or makes its own repository, is not pinned" {
    start
    job 'git log; echo new >new; git init -q own; git -C own commit -q --allow-empty -m own'
    echo fix >>host.txt
    git commit -qam fix
    equals "$(job 'git log --format=%s -1') $(pins)" "fix 0"
    job 'git tag mine'
    equals "$(pins)" 1
}

@test "a draft that pinned itself takes in the host's edits at run, exec and sync" {
    start
    in_draft 'echo work >>job.txt; git add job.txt'
    echo one >>host.txt
    equals "$(tail -n 1 ../mnt/host.txt)" 20
    run -0 job 'tail -n 1 host.txt'
    equals "$output" one
    echo new >new
    git add new
    rm dir/file
    sbxfs sync
    equals "$(git -C ../mnt status --porcelain | xargs)" "D dir/file M host.txt M job.txt ?? new"
    echo two >>host.txt
    contains "$(sbxfs ctl '{"op":"exec","session":"s","argv":["tail","-n1","host.txt"]}')" two
    equals "$(changes)" "M job.txt,"
    git commit -qam host
    echo three >>host.txt
    run -0 sbxfs sync
    contains "$output" "sbxfs update s"
    equals "$(tail -n 1 ../mnt/host.txt)" two
}

@test "make notices a file that is taken in after the job's last build, and only once" {
    printf 'out: host.txt\n\t@cp host.txt out; echo built\n' >Makefile
    echo out >.gitignore
    start
    in_draft 'git status'
    for take in 'sbxfs sync' 'git commit -qam host; sbxfs update s'; do
        echo "$take" >>host.txt
        touch ../mnt/out
        eval "$take"
        equals "$(job 'make -s; cat out' | sed -n '1p;$p' | xargs)" "built $take"
        wait_for is_settled
        echo edit >>both.txt
        equals "$(job 'make -s')$(job 'make -s')" ""
    done
    equals "$(pinned 'stat -c %y host.txt' other)" "$(stat -c %y host.txt)"
}

@test "under --pin only ignored files follow the host" {
    printf 'node_modules/\n*.log\n' >.gitignore
    mkdir node_modules logs
    echo old | tee node_modules/lib logs/a.log gone.log >untracked
    start
    as_ordinary_user
    pinned true
    host 'echo new | tee node_modules/lib node_modules/more logs/a.log logs/b untracked >host.txt
        rm -r dir gone.log'
    run -0 job 'cat node_modules/* logs/* untracked; tail -qn 1 host.txt dir/file; ls'
    equals "${lines[*]}" "new new new old 20 20 both.txt dir host.txt job.txt logs node_modules untracked"
    run -1 grep -rlx new "$(snapshots)"
    equals "$(changes)" ""
}

@test "a pinned draft watches only the directories that lead to live names, and caches the others" {
    printf '*.log\ncache/\n' >.gitignore
    mkdir -p plain/{1..20} deep/er/cache
    echo old | tee plain/{1..20}/file deep/er/{file,a.log,cache/file} >/dev/null
    start
    mount_draft
    count() { sbxfs status --json | jq ".daemon.$1"; }
    in_draft 'grep -r --exclude-dir=.git -c . >/dev/null; mv plain/1 plain/moved'
    (($(count watches) > 20))
    in_draft 'git tag pinned; find . >/dev/null'
    equals "$(count watches) $(count unwatched)" "4 0"

    stat ../mnt/plain/*/file >/dev/null
    before=$(count requests)
    sleep 0.1 # longer than what is not watched is cached
    stat ../mnt/plain/{moved,{2..20}}/file >/dev/null
    (($(count requests) - before < 10))

    shows() { [[ $(cat "../mnt/$1") == "$2" ]]; }
    echo new | tee deep/er/{a.log,cache/file} >/dev/null
    wait_for shows deep/er/a.log new
    wait_for shows deep/er/cache/file new
    mv deep away
    wait_for test ! -e ../mnt/deep/er/a.log
    mv away deep
    wait_for shows deep/er/a.log new

    echo old >plain/2/b.log
    in_draft 'cat plain/2/b.log'
    equals "$(count watches)" 6
    rm plain/2/b.log
    wait_for test ! -e ../mnt/plain/2/b.log
}

@test "an edit in place and a new name are taken in where nothing is watched, also with cached I/O" {
    start
    look() { sbxfs run -s "$io" --draft --io "$io" -- sh -ec "$1; head -c 1 dir/file; ls dir" | xargs; }
    for io in direct cached; do
        printf 1 1<>dir/file
        rm -f dir/new
        equals "$(look 'git tag pinned')" 1file
        wait_for is_settled
        equals "$(look true)" 1file
        touch -r dir/file "$T/time"
        printf 2 1<>dir/file
        touch -r "$T/time" dir/file dir/new
        equals "$(look true)" "2file new"
    done
}

@test "a snapshot shows the source's attributes, so git reads no file again" {
    ln -s host.txt link
    echo one >first
    ln first second
    start
    chmod 750 dir
    setfattr -n user.note -v kept job.txt
    git status
    list='stat -c "%n %i %f %h %s %y %z" *.txt link first second dir dir/file; getfattr -d job.txt'
    before=$(host "$list")
    pinned true
    rm -r ./*
    equals "$(job "$list")" "$before"
    equals "$(job 'git diff-files; echo two >>first; cat second' | xargs)" "one two"
}

@test "a file that gets the inode number of a removed one is told apart from the snapshot's" {
    mkdir gone{1..50}
    pinned true
    rmdir gone*
    run -0 job 'mkdir $(seq -f new%g 50); find . -type d -printf "%i\n" | sort | uniq -d'
    equals "$output" ""
}

@test "the job's commits can be taken after the host has switched, amended and pruned" {
    for format in files reftable; do
        mkdir "$T/work/$format"
        cd "$T/work/$format"
        [[ $format == files ]] || use_new_git
        GIT_DEFAULT_REF_FORMAT=$format start
        mount.fuse.sbxfs "$PWD" ../mnt -o session=s,pin
        echo work >>../mnt/job.txt
        git -C ../mnt commit -qam work
        git switch -q --orphan other
        git commit -q --allow-empty -m other
        git branch -qD main
        git reflog expire --expire=now --all
        git gc -q --prune=now
        git -C ../mnt fsck --strict
        sbxfs apply --branch work s
        equals "$(git log --format=%s work | xargs)" "work start"
        git fsck --strict
        umount ../mnt
    done
}

@test "a commit that the host has dropped is not offered as the job's" {
    start
    pinned 'git tag seen; git tag -d seen'
    git commit -q --amend -m amended
    run -1 sbxfs apply --branch work s
    contains "$output" "no new commits"
}

@test "what the host committed to a file that the job had copied is merged when the draft pins itself" {
    start
    job 'echo job >>both.txt'
    sed -i '1i host' both.txt
    git commit -qam host
    equals "$(job 'git commit -qam work; git show --format= -U0 | tail -n +6')" +job
    sbxfs apply --branch work s
    equals "$(git show work:both.txt | sed -n '1p;$p' | xargs)" "host job"
}

@test "if that conflicts, the job goes on, and no branch is made of its commits" {
    start
    job 'echo job >>both.txt'
    echo host >>both.txt
    git commit -qam host
    job 'echo work >>job.txt; git commit -qm first job.txt; git tag first; git commit -qam second'
    run -1 sbxfs apply --branch work s
    contains "$output" "the host committed a change to both.txt after the session had copied that file"
    equals "$(git branch --list work)" ""
    sbxfs apply --branch work --from first s
}

@test "a copy that is open for writing is not replaced when the draft pins itself" {
    start
    mount_draft
    exec {writer}>>../mnt/both.txt
    sed -i '1i host' both.txt
    git commit -qam host
    in_draft 'git tag pinned'
    echo job >&$writer
    exec {writer}>&-
    sbxfs apply s
    equals "$(sed -n '1p;$p' both.txt | xargs)" "host job"
}

@test "apply merges a large file against the snapshot, and leaves the job's view as it was" {
    seq 1000000 >large
    start
    pinned 'echo job >>large; mv dir moved; rm job.txt; mkdir -p new/empty; echo new >new/file'
    sed -i '1i host' large dir/file
    echo later >dir/later
    mount_draft
    view=$(snapshot ../mnt)
    sbxfs apply s new/file moved
    equals "$(snapshot ../mnt)" "$view"
    sbxfs apply s
    equals "$(snapshot ../mnt)" "$view"
    equals "$(sed -sn '1p;$p' large moved/file | xargs) $(ls dir) $(changes)" "host job host 20 later "
    job 'echo again >>large'
    sbxfs apply s
    equals "$(sed -n '1p;$p' large | xargs)" "host again"
}

@test "discard keeps the base of --pin, and frees a draft that pinned itself" {
    start
    pinned 'echo work >>job.txt' fixed
    job 'git tag mine'
    echo fix >>host.txt
    git commit -qam fix
    sbxfs discard fixed
    sbxfs discard s
    equals "$(sbxfs run -s fixed -- tail -qn 1 host.txt job.txt | xargs)" "20 20"
    equals "$(job 'tail -n 1 host.txt')" fix
}

@test "a linked worktree is pinned together with its repository" {
    start
    git worktree add -q ../linked -b side
    cd ../linked
    job 'git status'
    equals "$(pins)" 2
    echo fix >>host.txt
    git commit -qam fix
    git gc -q --prune=now
    job 'echo work >>job.txt; git commit -qam work; git fsck --strict'
    sbxfs apply --branch work s
    git merge -q --no-edit work
    equals "$(tail -qn 1 host.txt job.txt | xargs)" "fix work"
}

@test "a submodule is pinned with its ignore rules, and its HEAD counts as the host's" {
    (mkdir ../lib && cd ../lib && echo built >.gitignore && start)
    start
    git -c protocol.file.allow=always submodule -q add ../lib lib
    git commit -qm lib
    echo old >lib/built
    job 'git -C lib status'
    echo fix | tee lib/built >>lib/host.txt
    git -C lib commit -qam fix
    run -0 job 'cd lib; echo work >>job.txt; git commit -qam work; tail -qn 1 host.txt built'
    contains "$output" "sbxfs update s"
    equals "${lines[*]: -2}" "20 fix"
    sbxfs apply --branch work s
    equals "$(git -C lib log --format=%s work | xargs)" "work start"
}

@test "sources without git are pinned whole, and a read-only one or a file's neighbours not at all" {
    mkdir ../data ../config
    echo old | tee file ../data/file ../config/one >../config/other
    policy <<EOF
mounts:
  /project: {source: source, access: write}
  /data: {source: data}
  /one: {source: config/one, access: write}
EOF
    pinned true
    equals "$(copies)" 2
    echo new | tee file ../data/file >../config/one
    equals "$(job 'cat /project/file /one /data/file' | xargs)" "old old new"
}

@test "a snapshot holds nothing that the session may not read, and what it holds is still judged" {
    mkdir closed private
    echo secret | tee hidden denied closed/file private/file >root-only
    echo plain | tee open >later
    chmod 700 private root-only
    write_policy() {
        policy <<EOF
mounts:
  /project: {source: source, access: write}
rules: {hide: [hidden$1], deny: [denied, closed/]}
profiles:
  default: {user: nobody}
EOF
    }
    write_policy
    equals "$(pinned 'cat open later' | xargs)" "plain plain"
    run -1 grep -rl secret "$(snapshots)"
    equals "$(grep -rlx plain "$(snapshots)" | wc -l)" 2
    write_policy ', later'
    for name in hidden denied closed/file private/file root-only later; do
        run ! job "cat $name"
    done
    equals "$(job 'cat open') $(cat hidden later | xargs)" "plain secret plain"
}

@test "snapshots share unchanged files, and what none needs any more is removed" {
    seq 50 | xargs touch
    wait_for is_settled
    pinned true a
    pinned true b
    equals "$(copies)" 50
    echo new >./1
    wait_for is_settled
    pinned true c
    equals "$(copies)" 51
    sbxfs close a
    sbxfs close b
    echo new >./2
    pinned true d
    has_copies() { (($(copies) == $1)); }
    wait_for has_copies 51
    equals "$(sbxfs run -s c -- cat 1 2)" new
}

@test "only git's objects are hard-linked, and they are copied to another file system" {
    start
    pinned true
    equals "$(find . -type f -links +1 ! -path './.git/objects/??/*')" ""
    equals "$(find .git/objects -type f -links 1)" ""
    sbxfs stop
    mkdir "$T/other"
    mount -t tmpfs none "$T/other"
    needs_kernel "user attributes on tmpfs" setfattr -n user.a "$T/other"
    export SBXFS_STATE_DIR=$T/other/state
    pinned true
    rm -rf .git/objects/??
    job 'git fsck --strict'
}

@test "a pin waits for a command of git that is changing the worktree" {
    start
    git switch -qc other
    echo other | tee -a ./*.txt >>dir/file
    git commit -qam other
    git switch -q main
    # The filter holds the checkout up at its last file, until a snapshot has been tried.
    echo 'job.txt filter=slow' >.git/info/attributes
    git -c filter.slow.smudge="touch $T/halfway; until ls $SBXFS_STATE_DIR/*/snapshots/latest/*/pin; do date +%N >busy; done >&2; rm busy; cat" \
        switch -q other 2>/dev/null &
    wait_for test -e "$T/halfway"
    run -0 pinned 'git status --porcelain --branch'
    wait $!
    equals "$output" "## other"
}

@test "a checkout that ends while a pin lists the worktree does not leave half of itself there" {
    start
    git branch side
    echo other | tee -a ./*.txt >>dir/file
    git commit -qam other
    # The pin asks git about a worktree after it has listed its top, and before it looks into .git.
    mkdir "$T/bin"
    cat >"$T/bin/git" <<EOF
#!/bin/sh
case "\$*" in *ls-files*--ignored*) ! rm "$T/armed" || $(command -v git) reset -q --hard \$(cat "$T/to") ;; esac
exec $(command -v git) "\$@"
EOF
    chmod +x "$T/bin/git"
    git rev-parse side >"$T/to"
    rm job.txt
    touch "$T/armed"
    run -0 env PATH="$T/bin:$PATH" sbxfs run --pin -- /usr/bin/git status --porcelain
    equals "$output$(find "$T/armed" 2>/dev/null)" ""
}

@test "a draft of release 0.1.0 stays live, and --pin says why it cannot be pinned" {
    start
    job 'echo work >>job.txt'
    sbxfs stop
    sed -i '1s/ 2$/ 1/' "$SBXFS_STATE_DIR"/*/sessions/*/draft/*/draft
    job 'git tag mine; echo work >>both.txt'
    sbxfs apply s both.txt
    job 'git tag more'
    echo fix >>host.txt
    git commit -qam fix
    equals "$(job 'git log --format=%s -1') $(pins)" "fix 0"
    run -125 pinned true
    contains "$output" "was stored by sbxfs 0.1.0, and cannot be pinned after the fact"
    job true
}

@test "a pin of a newer format is refused untouched, and a copy that was cut short is an error" {
    echo content >file
    pinned 'echo new >new'
    truncate -s 0 "$(grep -rlx content "$(snapshots)")"
    run ! job 'cat file'
    contains "$output" "Input/output error"
    sbxfs stop
    pin=$(echo "$SBXFS_STATE_DIR"/*/sessions/*/draft/*/pin)
    sed -i '1s/ 1$/ 2/' "$pin"
    layer=$(snapshot "${pin%/*}")
    for command in 'run -s s true' 'diff s' 'apply s'; do
        # shellcheck disable=SC2086
        run ! sbxfs $command
        contains "$output" "use the newer sbxfs"
    done
    equals "$(snapshot "${pin%/*}")" "$layer"
}
