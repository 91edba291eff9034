# sbxfs doctor. Each prerequisite is taken away in a private mount namespace only.
load common

# usage: doctor_after SETUP [PREFIX]   Prints the findings that are not ok.
doctor_after() {
    run --separate-stderr unshare --mount sh -ec "$1; ${2:-} sbxfs doctor --json"
    findings=$(jq -r '.items[] | select(.state != "ok") | "\(.state) \(.name): \(.detail); \(.fix)"' <<<"$output")
}
nobody='setpriv --reuid=nobody --regid=nogroup --clear-groups'

@test "doctor finds nothing missing here, for root or an ordinary user, and leaves no state" {
    run -0 sbxfs doctor
    contains "$output" "ok       sandbox"
    give_to_user
    run -0 as_user sbxfs doctor --json
    jq -e .ok <<<"$output"
    contains "$output" "/usr/bin/fusermount3 can mount in $SBXFS_STATE_DIR"
    [[ ! -e $SBXFS_STATE_DIR ]]
    run -1 grep -F "$T/" /proc/self/mountinfo
}

@test "doctor finds a fusermount3 that refuses the state directory, and its advice works" {
    # Like Ubuntu's AppArmor profile, this one allows only some mount points.
    cat >refusing.c <<'END'
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    if (strstr(argv[argc - 1], "/home/"))
        execv("/usr/bin/fusermount3", argv);
    fputs("fusermount3: mount failed: Permission denied\n", stderr);
    return 1;
}
END
    give_to_user
    refuse='mount -t tmpfs -o mode=755 tmpfs /usr/local/bin
        cc -o /usr/local/bin/fusermount3 refusing.c; chmod 4755 /usr/local/bin/fusermount3'
    SBXFS_STATE_DIR=$T/data/state
    doctor_after "$refuse" "$nobody"
    equals "$status" 1
    contains "$findings" "missing fusermount3: cannot mount on $SBXFS_STATE_DIR/"
    contains "$findings" "mount failed: Permission denied; set SBXFS_STATE_DIR to"
    contains "$findings" "umount \"$SBXFS_STATE_DIR/**/\",\` to /etc/apparmor.d/local/fusermount3"
    [[ ! -e $T/data ]]

    SBXFS_STATE_DIR=$HOME/state
    as_user mkdir -m 700 "$SBXFS_STATE_DIR"
    doctor_after "$refuse" "$nobody"
    equals "$status" 0
    rmdir "$SBXFS_STATE_DIR"
}

@test "doctor finds a root that may not mount" {
    doctor_after true 'setpriv --bounding-set=-sys_admin'
    equals "$status" 1
    contains "$findings" "missing mount: cannot mount on $SBXFS_STATE_DIR/"
    contains "$findings" "Operation not permitted; give a container CAP_SYS_ADMIN"
    [[ ! -e $SBXFS_STATE_DIR ]]
}

@test "doctor names a missing bubblewrap, and run says the same" {
    hide='mount --bind /dev/null /usr/bin/bwrap'
    doctor_after "$hide"
    equals "$status" 1
    contains "$findings" "missing bubblewrap: there is no bwrap that runs; install the package"
    contains "$findings" "missing sandbox"
    run -125 unshare --mount sh -c "$hide; sbxfs run true"
    contains "$output" "install the package bubblewrap"
}

@test "doctor names an old bubblewrap, and passes on why a sandbox failed" {
    printf '#!/bin/sh\necho bubblewrap 0.4.1; echo "bwrap: Unknown option" >&2; exit 1\n' >old
    chmod +x old
    doctor_after 'mount --bind old /usr/bin/bwrap'
    contains "$findings" "missing bubblewrap: bubblewrap 0.4.1 is older than 0.8; upgrade"
    contains "$findings" "bwrap: Unknown option"
}

@test "doctor names what an ordinary user lacks to mount" {
    mknod -m 600 /run/closed-fuse c 10 229
    doctor_after 'mount --bind /run/closed-fuse /dev/fuse; mount --bind /bin/true /usr/bin/fusermount3' "$nobody"
    equals "$status" 1
    contains "$findings" "missing FUSE device: cannot open /dev/fuse: Permission denied; as root: chmod"
    contains "$findings" "missing fusermount3: /usr/bin/fusermount3 is not setuid root"
    contains "$findings" "missing state: cannot write to $SBXFS_STATE_DIR"
    contains "$findings" "note passthrough"
}

@test "doctor names the settings that forbid user namespaces or allow few watches" {
    give_to_user
    doctor_after 'mount -t tmpfs tmpfs /proc/sys; cd /proc/sys; mkdir -p user kernel fs/inotify
        echo 0 >user/max_user_namespaces; echo 8192 >fs/inotify/max_user_watches
        echo 1 >kernel/apparmor_restrict_unprivileged_userns' "$nobody"
    equals "$status" 1
    contains "$findings" "missing user namespaces: none are allowed; as root: sysctl user.max_user"
    contains "$findings" "missing AppArmor: restricts"
    contains "$findings" "note watches: only 8192 directories"
}
