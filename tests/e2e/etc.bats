# The settings of Debian's packages in a sandbox's /etc. The packages are stand-ins.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() {
    sandbox_setup
    mount -t tmpfs -o mode=755 tmpfs /var/lib
    mkdir /var/lib/{dpkg,ucf}
    cp -a /etc /var/lib/etc
    mount --bind /var/lib/etc /etc
    printf 'Package: tool\nConffiles:\n' >/var/lib/dpkg/status
    ship tool/main.conf tool/edited.conf 'tool/conf.d/with space'
}
teardown() {
    umount -l /etc /var/lib
    mount -o remount,bind,exec /run
    rm -rf /run/sbxfs-etc.1
    sandbox_teardown
}

# Installs files in /etc as dpkg would. Each holds the word "shipped".
ship() {
    local name
    for name; do
        install -D -m 644 <(echo shipped) "/etc/$name"
        echo " /etc/$name $(md5sum <"/etc/$name" | cut -c -32)" >>/var/lib/dpkg/status
    done
}

# The files with this word, by whichever path a sandbox can read them.
files_with() { echo "grep -Rls $1 /etc/tool* /etc/apt /run/sbxfs/etc | sed 's,.*/etc/,,' | sort -u | paste -sd,"; }

@test "a package's settings are there as it shipped them, and nothing that was added" {
    ship tool/private.conf tool/closed/file tool/link apt/auth.conf
    echo token | tee -a /etc/tool/{edited.conf,added.conf} >/etc/tool-token
    chmod 600 /etc/tool/private.conf
    chmod 700 /etc/tool/closed
    ln -sf ../tool-token /etc/tool/link
    ln -s /usr/bin/true /etc/tool/program
    mkdir /etc/tool/empty.d
    for caller in env as_user; do
        equals "$($caller sbxfs run sh -c "$(files_with "-x -e shipped -e token")")" \
            "tool/conf.d/with space,tool/main.conf"
        $caller sbxfs run sh -ec '/etc/tool/program; test -d /etc/tool/empty.d'
        run ! $caller sbxfs run sh -c 'echo changed >/etc/tool/main.conf'
        contains "$output" "Read-only file system"
        $caller sbxfs stop
        export SBXFS_STATE_DIR=$T/state-of-nobody
        chown nobody "$T" "$T/home" "$T/work"
    done
}

@test "--read and the policy's system add settings beside a package's, also for a profile's user" {
    echo edited >/etc/tool/edited.conf
    equals "$(inside --read /etc/tool/edited.conf 'cd /etc/tool; cat edited.conf main.conf' | xargs)" \
        "edited shipped"
    equals "$(inside --read /etc/tool 'cat /etc/tool/edited.conf')" edited
    policy_with_profile 'user: nobody'
    echo 'system: [/etc/tool/conf.d]' >>policy.yaml
    echo added >/etc/tool/conf.d/added
    umask 077
    equals "$(inside 'cd /etc/tool; cat conf.d/added main.conf' | xargs)" "added shipped"
}

@test "a new package shows in the next run, and a sandbox that is running keeps its settings" {
    start_inside ': >started; until [ -e go ]; do sleep 0.02; done; cat /etc/tool/main.conf >seen'
    wait_for test -e started
    ship tool/second.conf
    equals "$(inside 'cat /etc/tool/second.conf')" shipped
    touch go
    wait "$job"
    equals "$(cat seen)" shipped
    wait_for sh -c 'for copy in /run/sbxfs-etc.1/*; do flock -n "$copy" true || exit; done'
    ship tool/third.conf
    inside 'test -e /etc/tool/third.conf'
    equals "$(find /run/sbxfs-etc.1 -name main.conf | wc -l)" 1
}

@test "root's workspaces share one copy, unless another user could change it or nothing runs there" {
    chmod 755 /etc/tool/main.conf
    look='test -x /etc/tool/main.conf; stat -Lc %d:%i /etc/tool/main.conf'
    shared=$(inside "$look")
    mkdir "$T/second"
    cd "$T/second"
    equals "$(inside "$look")" "$shared"
    chown nobody /run/sbxfs-etc.1
    own=$(inside "$look")
    [[ $own != "$shared" ]]
    chown root /run/sbxfs-etc.1
    mount -o remount,bind,noexec /run
    equals "$(inside "$look")" "$own"
}

@test "a file that sandboxes always get follows the host's edits" {
    ship inputrc
    equals "$(inside 'cat /etc/inputrc')" shipped
    echo changed >/etc/inputrc
    equals "$(inside 'cat /etc/inputrc')" changed
}

@test "ucf vouches only for files that it fills with no password" {
    echo shipped | tee /etc/papersize >/etc/tool/database.conf
    md5sum /etc/papersize /etc/tool/database.conf >/var/lib/ucf/hashfile
    inside 'grep -q shipped /etc/papersize; test ! -e /etc/tool/database.conf'
}

@test "a source in /etc is not among the settings" {
    policy <<END
mounts:
  /a: {source: /etc/tool/conf.d, access: read}
END
    equals "$(inside "$(files_with shipped)")" "tool/edited.conf,tool/main.conf"
}

@test "without dpkg, md5sum or room for the settings, a sandbox starts without them" {
    run -0 unshare --mount sh -c 'mount --bind /usr/bin/true /usr/bin/md5sum
        sbxfs run ls /etc; sbxfs stop'
    contains "$output" passwd
    lacks "$output" tool
    inside 'test -e /etc/tool/main.conf'
    mkdir "$T/small"
    mount -t tmpfs -o size=48m,mode=700 tmpfs "$T/small"
    mount -o remount,bind,noexec /run
    SBXFS_STATE_DIR=$T/small inside 'test ! -e /etc/tool'
    rm /var/lib/dpkg/status
    inside 'test ! -e /etc/tool; test -e /etc/passwd'
}
