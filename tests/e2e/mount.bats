# mount.fuse.sbxfs, by itself and behind mount(8).
load workspace

mount_options() { findmnt -rno OPTIONS "$1"; }

@test "mount shows each of a policy's mounts below the directory, and umount ends it" {
    mount -t fuse.sbxfs policy.yaml mnt
    equals "$(ls -Am mnt)" "a, b, scratch"
    echo two >mnt/a/new
    equals "$(cat mnt/a/file a/new | xargs)" "one two"
    equals "$(findmnt -rno SOURCE,FSTYPE mnt)" "$SBXFS_POLICY fuse.sbxfs"
    equals "$(status_of daemon.mounts)" 1

    umount mnt
    forgotten() { [[ $(status_of daemon.connections) == 0 ]]; }
    wait_for forgotten
    equals "$(ls -A mnt)" ""
}

@test "a directory as the source is shown itself, under the built-in policy" {
    echo KEY=1 >a/.env
    mount -t fuse.sbxfs a mnt
    equals "$(ls -A mnt)" file
    run -1 cat mnt/.env
    echo two >mnt/new
    equals "$(cat a/new)" two
    equals "$(jq -r .name mnt/.sbx/session)" default
}

@test "session, profile, allow and state choose what a mount shows" {
    add_to_policy <<<'profiles: {wide: {allow: [/a, /b]}}'
    mount -t fuse.sbxfs policy.yaml mnt -o "session=s,profile=wide,allow=/a=read:/scratch,state=$T/s2"
    equals "$(jq -c '[.name, .profile, .allow]' mnt/.sbx/session)" '["s","wide",{"/a":"read"}]'
    equals "$(cat mnt/a/file)" one
    run -1 touch mnt/a/new
    run -1 cat mnt/b/secret.txt
    run -1 touch mnt/scratch/new
    equals "$(ls a)" file
    equals "$(SBXFS_STATE_DIR=$T/s2 session_names)" s
    equals "$(session_names)" ""
    equals "$(stat -c %a "$T/s2")" 700
}

@test "an unnamed session ends with its mount, unless its draft holds a change" {
    mount_at mnt allow=/a
    equals "$(session_names | wc -w)" 1
    umount mnt
    wait_for has_sessions ""

    run -0 mount_at mnt draft
    name=${output##* }
    echo two >mnt/a/file
    umount mnt
    run -1 sbxfs close "$name"
    contains "$output" "has a draft that was not applied"
    equals "$(cat a/file)" one
    mount_at mnt "session=$name"
    equals "$(cat mnt/a/file)" two
}

@test "ro and noexec hold, remount changes them, and a mount is always nosuid and nodev" {
    cp /bin/true a/program
    mount -t fuse.sbxfs policy.yaml mnt -o ro,noexec,suid,dev
    contains "$(mount_options mnt)" ro,nosuid,nodev,noexec
    run -1 touch mnt/a/new
    contains "$output" "Read-only file system"
    run -126 mnt/a/program
    run -1 tee mnt/.sbx/ctl <<<'{"id":"1","op":"status"}'

    mount -o remount,rw,exec,suid,dev mnt
    contains "$(mount_options mnt)" rw,nosuid,nodev
    touch mnt/a/new
    mnt/a/program
    run -0 mount_at mnt remount,allow=/a
    contains "$output" "a remount changes only flags"
    run -32 mount_at other remount,ro
    contains "$output" "no mount of sbxfs"
}

@test "fstab lines work, once however often mount -a runs, and with odd characters" {
    mkdir 'odd, dir'
    cp policy.yaml 'my, policy.yaml'
    cat >fstab <<FSTAB
$PWD/policy.yaml $PWD/mnt fuse.sbxfs defaults,nofail,_netdev,x-systemd.automount,session=boot 0 0
$PWD/my,\\040policy.yaml $PWD/odd,\\040dir fuse.sbxfs ro,relatime,state="$T/a,b" 0 0
FSTAB
    mount -T fstab -a
    mount -T fstab -a
    equals "$(findmnt -rnt fuse.sbxfs | wc -l)" 2
    equals "$(jq -r .name mnt/.sbx/session)" boot
    equals "$(cat 'odd, dir/a/file')" one
    test -d "$T/a,b"
    mount -T fstab -o remount,ro "$PWD/mnt"
    run -1 touch mnt/a/new
}

@test "without the helper in /sbin, mount.fuse3 mounts through sbxfs" {
    mount.fuse3 "$SBXFS_POLICY" "$PWD/mnt" -o rw,session=plain -t fuse.sbxfs
    equals "$(jq -r .name mnt/.sbx/session)" plain
    contains "$(mount_options mnt)" nosuid,nodev
}

@test "an ordinary user mounts and unmounts, also at a path with a comma" {
    cp policy.yaml 'a,\b.yaml'
    give_to_user
    as_user mount.fuse.sbxfs 'a,\b.yaml' mnt -o session=mine,noexec
    equals "$(findmnt -no SOURCE mnt)" "$PWD/a,\\b.yaml"
    contains "$(mount_options mnt)" nosuid,nodev,noexec
    as_user sh -c 'echo two >mnt/a/new'
    equals "$(stat -c %U a/new)" nobody
    run -1 cat mnt/a/file
    as_user fusermount3 -u mnt

    as_user mount.fuse.sbxfs policy.yaml mnt
    as_user umount mnt
    has_no_mounts
    run -32 as_user mount.fuse.sbxfs policy.yaml /usr
    contains "$output" "cannot mount on /usr: fusermount3: user has no write access"
}

# Prints the options that a mount has beyond the usual ones.
special_options() {
    mount_options mnt | tr , '\n' | grep -vxE 'rw|nosuid|nodev|user_id=.*|group_id=.*' | sort | xargs
}

@test "each generic option that matters takes effect, or for an ordinary user is refused by name" {
    give_to_user
    for option in ro noexec sync dirsync noatime relatime nodiratime strictatime lazytime nosymfollow; do
        mount_at mnt "$option,state=$T/state-of-root"
        expected=$(special_options)
        if [[ $option == strictatime ]]; then equals "$expected" ""; else contains "$expected" $option; fi
        umount mnt
        run as_user mount.fuse.sbxfs policy.yaml mnt -o $option
        [[ ! $option =~ ^(nodiratime|strictatime|lazytime)$ ]] || expected=relatime
        if ((status == 0)); then
            equals "$(special_options)" "$expected"
            umount mnt
        else
            equals $option nosymfollow
            equals "$status" 32
            contains "$output" "this fusermount3 cannot set the option $option; "
        fi
        run -1 is_mounted mnt
    done
}

@test "a fusermount3 that passes over an option leaves no mount without it" {
    mkdir "$T/bin"
    cat >"$T/bin/fusermount3" <<'END'
#!/bin/bash
exec /usr/bin/fusermount3 "${@/,nosymfollow/}"
END
    chmod 755 "$T/bin/fusermount3"
    give_to_user
    run -0 unshare --mount bash -ec "mount --bind $T/bin /usr/local/bin
        $(declare -f as_user)
        as_user mount.fuse.sbxfs policy.yaml other -o noexec
        as_user mount.fuse.sbxfs policy.yaml mnt -o noexec,nosymfollow || echo status \$?
        findmnt -rnt fuse.sbxfs -o TARGET"
    contains "${lines[0]}" "cannot set the option nosymfollow; install fuse3 3.17 or later"
    equals "${lines[*]:1}" "status 32 $PWD/other"
}

@test "an ordinary user mounts an fstab line that has the user option" {
    give_to_user
    echo "$PWD/policy.yaml $PWD/mnt fuse.sbxfs user,noauto,session=mine,state=$T/state 0 0" >fstab
    mkdir "$T/etc"
    mv fstab "$T/etc"
    unshare --mount bash -ec "
        mount -t overlay -o lowerdir=$T/etc:/etc overlay /etc
        $(declare -f as_user)
        as_user mount $PWD/mnt
        as_user cat mnt/a/file >seen
        as_user umount $PWD/mnt"
    equals "$(cat seen)" one
}

@test "allow_other gives other users what the modes give them, and never the control files" {
    echo private >a/private
    chmod 600 a/private
    mount_at other
    run -1 as_user cat other/a/file

    mount_at mnt allow_other
    equals "$(as_user cat mnt/a/file)" one
    run -1 as_user cat mnt/a/private
    run -1 as_user touch mnt/a/new
    run -1 as_user cat mnt/.sbx/session
    equals "$(cat mnt/a/private)" private
    equals "$(jq -r .name mnt/.sbx/session)" default
    test ! -e a/new
}

@test "files are accessed as the profile's user, who may use the control files" {
    add_to_policy <<<'profiles: {default: {user: nobody}}'
    chown nobody a
    chmod 600 b/secret.txt
    mount_at mnt allow_other
    echo two >mnt/a/new
    equals "$(stat -c %U a/new)" nobody
    run -1 cat mnt/b/secret.txt
    equals "$(as_user jq -r .name mnt/.sbx/session)" default
    run -1 setpriv --reuid=daemon --regid=daemon --clear-groups cat mnt/.sbx/session
}

@test "a mount made in another mount namespace is served there, and ends with it" {
    mount_at other
    equals "$(unshare --mount sh -c 'mount -t fuse.sbxfs policy.yaml mnt && cat mnt/a/file')" one
    run -1 is_mounted mnt
    one_left() { [[ $(status_of daemon.mounts) == 1 ]]; }
    wait_for one_left
}

@test "-N mounts in a namespace that holds neither the policy nor /dev/fuse" {
    unshare --mount sh -c "mount -t tmpfs tmpfs /dev && mount -t tmpfs tmpfs $PWD &&
        mkdir $PWD/inner && exec sleep 300" 3>&- &
    holder=$!
    wait_for test -d "/proc/$holder/root$PWD/inner"
    mount -N $holder -t fuse.sbxfs "$SBXFS_POLICY" "$PWD/inner"
    equals "$(cat "/proc/$holder/root$PWD/inner/a/file")" one
    has_no_mounts
    run -2 mount.fuse.sbxfs policy.yaml mnt -N /dev/null
    contains "$output" "cannot enter the mount namespace"
}

@test "a dry run checks everything and starts nothing" {
    run -0 mount -f -v -t fuse.sbxfs policy.yaml mnt
    contains "$output" "would mount"
    run -32 mount.fuse.sbxfs policy.yaml mnt -f -o profile=nope
    run -32 mount.fuse.sbxfs policy.yaml mnt -f -o allow=/c
    run -32 mount.fuse.sbxfs policy.yaml missing -f
    has_no_mounts
    equals "$(ls "$SBXFS_STATE_DIR")" ""
}

@test "a bad command line exits 1, and -s passes over unknown options" {
    run -1 mount -t fuse.sbxfs policy.yaml mnt -o alow=/a
    contains "$output" 'unknown option "alow"; did you mean "allow"?'
    run -1 mount.fuse.sbxfs policy.yaml
    run -1 mount.fuse.sbxfs policy.yaml mnt other
    run -1 mount.fuse.sbxfs policy.yaml mnt -x
    run -1 mount.fuse.sbxfs policy.yaml mnt -o
    has_no_mounts
    run -0 mount.fuse.sbxfs --help
    contains "$output" "usage: mount.fuse.sbxfs"

    env -i "SBXFS_STATE_DIR=$T/state" "T=$T" "ASAN_OPTIONS=$ASAN_OPTIONS" \
        /sbin/mount.fuse.sbxfs "$SBXFS_POLICY" mnt -o wsize=1 -snv
    equals "$(cat mnt/a/file)" one
}

@test "a mount that cannot be made exits 32 with the cause, and leaves nothing" {
    run -32 mount_at missing allow=/a
    contains "$output" "cannot mount on missing: No such file or directory"
    run -32 mount_at a/file allow=/a
    contains "$output" "Not a directory"
    run -32 mount_at mnt profile=nope
    contains "$output" "its profiles are: default"
    run -32 mount.fuse.sbxfs nothing.yaml mnt
    contains "$output" "nothing.yaml: No such file or directory"
    wait_for has_sessions ""

    add_to_policy <<<'rulez: {}'
    run -32 mount -t fuse.sbxfs policy.yaml mnt
    contains "$output" "policy.yaml:5:1: "
    has_no_mounts
}

@test "a mount may lie in a source, but may not cover one" {
    run -32 mount_at a
    contains "$output" "would cover $PWD/a"
    run -32 mount.fuse.sbxfs a a
    has_no_mounts

    mkdir a/view
    mount_at a/view
    equals "$(cat a/view/a/file)" one
    run ! ls a/view/a/view/a
}

@test "a mount replaces a dead one on the same directory" {
    mount_at mnt
    daemon=$(pid_of daemon) keeper=$(pid_of keeper)
    kill -9 "$daemon"
    wait_for is_gone "$keeper"
    mount -t fuse.sbxfs b mnt
    equals "$(cat mnt/secret.txt)" secret
    equals "$(findmnt -rnt fuse.sbxfs | wc -l)" 1
}
