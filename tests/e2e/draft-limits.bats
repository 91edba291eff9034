# What a draft may take of the disk, and what a loss of power leaves.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load drafts

limit_disk() {
    policy <<'YAML'
mounts: {/w: {source: ./source, access: write}}
profiles: {default: {allow: [/w], limits: {disk: 4M}}}
YAML
}

job() { "${user[@]}" sbxfs run -q -s s --draft -C /w -- bash -ec "$1"; }
stored_kib() { du -sk "$SBXFS_STATE_DIR"/*/sessions | cut -f 1; }

@test "the holes of a host's file are no room beyond the disk limit" {
    limit_disk
    truncate -s 64M large
    truncate -s 1M small
    job 'head -c 1M /dev/urandom 1<>small'
    run -1 job 'head -c 16M /dev/urandom 1<>large'
    contains "$output" "quota exceeded"
    (($(stored_kib) < 5000))
}

@test "a copy that exceeds the disk limit is a denial, with a hint" {
    limit_disk
    truncate -s 64M large
    for command in 'echo >>large' 'mv large moved'; do
        run -1 "${user[@]}" sbxfs run -s s --draft -C /w -- bash -c "$command"
        contains "$output" "/w/large: over quota: the draft has to copy the whole file"
        contains "$output" 'raise `disk`'
    done
    job 'echo >small; mv small moved'
}

@test "removing a host's hard link frees none of the copy that its names shared" {
    limit_disk
    for i in 1 2 3; do echo one >"a$i" && ln "a$i" "b$i"; done
    run -1 job 'for i in 1 2 3; do head -c 3M /dev/urandom >>a$i; rm a$i b$i; echo done $i; done'
    contains "$output" "done 1"
    contains "$output" "quota exceeded"
    (($(stored_kib) < 5000))
}

# Files that the first script puts out of reach still count after a restart.
check_uncounted() {
    job "mkdir d; head -c 3M /dev/zero >d/file; $1"
    "${user[@]}" sbxfs stop
    run -1 job 'head -c 3M /dev/zero >more'
    contains "$output" "quota exceeded"
    job "$2; rm d/file"
    job 'head -c 3M /dev/zero >more'
}

@test "a directory that cannot be read does not hide files from the disk limit" {
    limit_disk
    as_ordinary_user
    check_uncounted 'chmod 0 d' 'chmod 700 d'
}

@test "nor does one that lies too deep" {
    limit_disk
    long=$(printf %0250d 0)
    check_uncounted "for i in {1..20}; do mkdir up; mv d up/$long; mv up d; done" \
        "for i in {1..20}; do mv d up; mv up/$long d; rmdir up; done"
}

# An ext4 that writes only what it is told to.
use_own_disk() {
    needs_kernel "loop devices" test -e /dev/loop-control
    truncate -s 128M "$T/image"
    mkfs.ext4 -q "$T/image"
    mount --mkdir -o loop,commit=600 "$T/image" "$T/disk"
    export SBXFS_STATE_DIR=$T/disk/state
}

# The journal is committed, as it is every few seconds. File data that nobody has synced is lost.
cut_power() {
    dd if=/dev/zero of="$T/disk/commit" count=1 conv=fsync status=none
    cp --sparse=always "$T/image" "$T/copy"
    sbxfs stop
    umount --lazy "$T/disk"
    mount -o loop "$T/copy" "$T/disk"
}

work() { sbxfs run -q -s s --draft -- bash -ec "$1"; }

@test "what a session has synced in a draft can be applied after a loss of power" {
    use_own_disk
    mkdir dir many
    echo one | tee edited renamed removed dir/file many/{1..200} >/dev/null
    work 'rm -r many; sync .; mv renamed moved; mv dir folder; rm removed; sync .
        echo two >>edited; sync edited'
    cut_power
    equals "$(work 'cat edited moved folder/file' | xargs)" "one two one one"
    sbxfs apply s
    equals "$(echo ./*) $(cat edited moved folder/file | xargs)" \
        "./edited ./folder ./moved one two one one"
}

@test "a loss of power does not empty a file that a draft has only copied" {
    use_own_disk
    echo one >file
    work 'chmod +x file'
    cut_power
    equals "$(work 'cat file')" one
}

@test "a draft that was only read still opens after a loss of power" {
    use_own_disk
    echo one >file
    work 'cat file'
    cut_power
    equals "$(work 'echo two >>file; cat file' | xargs)" "one two"
}
