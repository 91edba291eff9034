# Directories that a draft made, removed or renamed, beside a host that goes on working.
load drafts

names() { in_draft "find $1 -mindepth 1 -printf '%P\n' | sort | xargs"; }

check_made() {
    in_draft 'mkdir -p made/deep; echo job | tee made/deep/both >made/own; test ! -e made/deep/later'
    equals "$(names made)" "deep deep/both own"
    before=$(in_draft 'stat -c %i:%y made/deep')
    "${user[@]}" sh -c 'mkdir -p made/deep/sub; echo host | tee made/deep/later made/deep/both >made/gone'
    equals "$(names made)" "deep deep/both deep/later deep/sub gone own"
    equals "$(in_draft 'cat made/deep/later made/deep/both | xargs')" "host job"
    after=$(in_draft 'stat -c %i:%y made/deep')
    [[ $after != "$before" && ${after%%:*} == "${before%%:*}" ]]
    "${user[@]}" touch made/deep/latest
    in_draft 'rm made/gone made/deep/latest; echo job >>made/deep/later'
    run -1 "${user[@]}" sbxfs apply s
    contains "$output" "conflict: made/deep/both: both made it"
    "${user[@]}" sbxfs discard s made/deep/both
    "${user[@]}" sbxfs apply s
    equals "$(cat made/own made/deep/{both,later} | xargs) $(echo made/* made/deep/l*)" \
        "job host host job made/deep made/own made/deep/later"
}

@test "a directory that the session made shows what the host later puts there" {
    check_made
}

@test "it does so for an ordinary user" {
    as_ordinary_user
    check_made
}

@test "it does so without watches" {
    SBXFS_MAX_WATCHES=0 check_made
}

@test "git in a draft finds the objects that the host commits after the session staged files" {
    echo base >base
    commit_all
    git gc -q
    in_draft 'for i in $(seq 100); do echo "job $i" >j$i; done; git add .'
    for i in {1..30}; do echo "host $i" >"h$i"; done
    git add . && git commit -qm host
    in_draft 'git fsck --no-dangling && git log -p >/dev/null'
    sbxfs run -s s -- git fsck --no-dangling
}

@test "a directory that was made anew shows the host's new files, and not the removed ones" {
    mkdir -p again/sub swapped/sub rotated
    touch {again,swapped}/{old,sub/old} rotated/old
    as_ordinary_user
    in_draft 'rm -r again swapped; mkdir -p again/sub new/sub; chmod 500 new/sub; mv new swapped
        mv rotated rotated.1; mkdir rotated; rm -r rotated.1; find . >/dev/null'
    touch {again,swapped}/{later,sub/later} rotated/later
    for _ in warm cold; do
        equals "$(names again), $(names swapped), $(names rotated)" \
            "later sub sub/later, later sub sub/later, later"
        as_user fusermount3 -u ../mnt
        as_user sbxfs stop
    done
    as_user sbxfs apply s
    equals "$(find . -type f | sort | xargs) $(stat -c %a swapped/sub)" \
        "./again/later ./again/sub/later ./rotated/later ./swapped/later ./swapped/sub/later 500"
}

@test "a host directory shows in one place only, and goes along with the directory that shows it" {
    mkdir old
    in_draft 'mv old new; mkdir old made'
    mkdir made
    touch old/later made/later
    equals "$(names old),$(names new),$(names made)" ",later,later"
    in_draft 'cd made && mv ../made ../moved && test -e later'
    equals "$(names .)" "moved moved/later new new/later old"
    sbxfs apply s
    same_trees . ../mnt
    equals "$(echo ./*/* ./made*)" "./moved/later ./new/later ./made*"
}

@test "renaming a directory that the host renames or removes too is a conflict until that is resolved" {
    mkdir -p src/sub
    echo one | tee src/a src/sub/b >other
    in_draft 'mv src lib; echo job | tee lib/sub/new >other; find lib >/dev/null'
    for deed in 'mv src elsewhere' 'mv src elsewhere; mkdir src' 'mv src elsewhere; mkdir src; : >src/new'; do
        eval "$deed"
        source=$(snapshot .)
        run -1 sbxfs apply s
        contains "$output" "conflict: lib/: the draft renamed it, and the host renamed or removed"
        equals "$(snapshot .)" "$source"
        rm -rf src
        mv elsewhere src
        equals "$(names lib)" "a sub sub/b sub/new"
    done

    mv src "$T/away"
    equals "$(names lib)" "sub sub/new"
    sbxfs apply s other
    run -1 sbxfs apply s
    contains "$output" "conflict: lib/"
    # As after a checkout, the original comes back as another directory.
    cp -a "$T/away" src
    equals "$(names lib)" "a sub sub/b sub/new"
    sbxfs apply s
    equals "$(cat lib/a lib/sub/* | xargs) $(echo ./*)" "one one job ./lib ./other"
}

@test "a directory that the host gives the same new name keeps its files" {
    mkdir -p src/sub
    echo one | tee src/a >src/sub/b
    in_draft 'mv src lib; echo job >lib/sub/new; find lib >/dev/null'
    mv src lib
    equals "$(names lib)" "a sub sub/b sub/new"
    # What a checkout leaves behind.
    mkdir src
    touch src/cache
    equals "$(names lib)" "a cache sub sub/b sub/new"
    run -1 in_draft 'python3 -c "import os; os.rename(\"lib\", \"again\")"'
    contains "$output" "cross-device"
    sbxfs apply s
    equals "$(find . -type f | sort | xargs)" "./lib/a ./lib/cache ./lib/sub/b ./lib/sub/new"
}

protect_config() {
    mkdir -p config/sub open
    echo one >config/app
    policy <<'YAML'
mounts: {/w: {source: ./source, access: write}}
rules:
  hide: [/w/config/hidden, /w/config/sub/hidden, /w/config/vault/, /w/made/hidden]
  deny: [/w/config/denied]
  read-only: [/w/config/fixed]
YAML
}

job() { sbxfs run -q -s s --draft -C /w -- sh -ec "$1"; }

fill_config() {
    mkdir config/vault
    echo SECRET | tee config/{hidden,sub/hidden,vault/key} >config/denied
    echo one | tee config/fixed >config/later
}

@test "what a renamed directory shows is judged at its origin too" {
    protect_config
    job 'mv config open/c; mv open/c/sub sub'
    probe='exec 2>&1; echo x >open/c/hidden || true; mkdir open/c/vault || true'
    absent=$(job "$probe")
    contains "$absent" "Permission denied"
    fill_config
    source=$(snapshot .)
    equals "$(job "$probe")" "$absent"
    equals "$(job 'find open/c sub -mindepth 1 | sort | xargs')" \
        "open/c/app open/c/denied open/c/fixed open/c/later"
    equals "$(job 'cat open/c/later open/c/fixed; echo two >>open/c/later' | xargs)" "one one"
    for attempt in 'cat open/c/hidden' 'stat sub/hidden' 'cat open/c/vault/key' 'cat open/c/denied' \
        'mv open/c/hidden x' 'ln open/c/denied x' 'mv open/c/vault x' 'echo x >>open/c/fixed' \
        'rm open/c/fixed' 'mv open/c/fixed x' 'mv open/c d; cat d/hidden'; do
        run ! job "$attempt"
        lacks "$output" SECRET
    done
    contains "$(sbxfs log -s s --denied)" "write /w/config/fixed"
    equals "$(snapshot .)" "$source"
}

@test "a directory that the session made and renamed is judged at its origin too" {
    protect_config
    mkdir later
    job 'mkdir made'
    mv later made
    job 'mv made open/m'
    echo SECRET >made/hidden
    echo one >made/plain
    equals "$(job 'cat open/m/*')" one
    run ! job 'cat open/m/hidden'
}

@test "a reload that protects an origin binds a file that is open under the new name" {
    protect_config
    sed -i 's/access: write/&, io: checked/' "$SBXFS_POLICY"
    mount.fuse.sbxfs "$SBXFS_POLICY" ../mnt -o session=s,draft
    mv ../mnt/w/config ../mnt/w/open/c
    exec {reader}<../mnt/w/open/c/app
    equals "$(cat ../mnt/w/open/c/app)" one
    sed -i 's|deny: \[|&/w/config/app, |' "$SBXFS_POLICY"
    sbxfs reload {reader}<&-
    run ! cat ../mnt/w/open/c/app
    run ! cat <&$reader
}

@test "neither a whole nor a partial apply takes a protected file along to where it is not" {
    protect_config
    job 'mv config open/c; echo job >other'
    fill_config
    lacks "$(sbxfs diff s 2>/dev/null)" hidden
    sbxfs apply s other
    lacks "$(job 'grep -r . open || true')" SECRET
    sbxfs discard s
    rm -r config/{hidden,sub/hidden,vault,denied,fixed}
    job 'mv config open/c'
    fill_config
    run -0 sbxfs apply s
    contains "$output" "other rules would hold in the renamed directory: config/denied, config/fixed"
    equals "$(find open -type f | sort | xargs)" "open/c/app open/c/later"
    equals "$(cat config/{hidden,sub/hidden,vault/key,denied,fixed} | xargs)" "SECRET SECRET SECRET SECRET one"
}

@test "a copy that cannot keep its access list is refused, and opens nothing to a profile's user" {
    needs_kernel "loop devices" test -e /dev/loop-control
    needs_kernel "user attributes on tmpfs" kernel_is_at_least 6.6
    truncate -s 64M "$T/image"
    mkfs.ext4 -q -b 4096 "$T/image"
    mount --mkdir -o loop "$T/image" "$T/disk"
    export SBXFS_STATE_DIR=$T/disk/state
    mount -t tmpfs -o mode=777 tmpfs "$PWD" && cd "$PWD"
    echo SECRET | tee small >full
    setfacl -m "$(printf 'u:%s:-,' {1..20})u:nobody:-" small full
    # On ext4 this leaves no room for the list.
    python3 -c 'import os; os.setxattr("full", "user.note", bytes(4000))'
    policy <<'YAML'
mounts: {/w: {source: ./source, access: write}}
profiles: {default: {allow: [/w], user: nobody}}
YAML
    run -1 job 'mv small moved; echo renamed; cat moved'
    contains "$output" renamed
    lacks "$output" SECRET
    run -1 job 'mv full moved; cat moved'
    lacks "$output" SECRET
}

@test "a file that both sides move under different names stays two files" {
    mkdir job host
    echo start >file
    in_draft 'mv file job/moved; cat job/moved'
    mv file host/moved
    echo host >host/moved
    chmod 600 host/moved
    in_draft 'cat host/moved; echo job >>job/moved'
    equals "$(in_draft 'stat -c %a job/moved host/moved; cat job/moved host/moved' | xargs)" \
        "644 600 start job host"
}

@test "a link that the host makes to a file which the job has changed is the host's file" {
    mkdir host
    echo start >file
    in_draft 'echo job >>file'
    ln file host/link
    equals "$(in_draft 'cat file host/link' | xargs)" "start job start"
}

@test "two mounts of a draft agree on which names are one file" {
    mkdir job host ../second
    echo start | tee file >first
    ln first linked
    mount.fuse.sbxfs "$PWD" "$T/work/second" -o session=s,draft
    in_draft 'mv file job/moved; cat job/moved'
    mv file host/moved
    sbxfs sync
    echo second >>../second/host/moved
    in_draft 'cat host/moved; echo job >>job/moved'
    sbxfs sync
    equals "$(cat ../second/{job,host}/moved | xargs)" "start job start second"

    exec 7<../mnt/first
    echo second >>../second/first
    in_draft 'cat linked; echo job >>linked'
    equals "$(xargs <&7)" "start second job"
    exec 7<&-
}
