# sbxfs in a container: sbxfs-enter, and what doctor says. The conditions are made as a runtime
# makes them; scripts/try-cluster meets the real ones.
# shellcheck disable=SC2086 # $least is a command line
load common

setup() {
    common_setup
    export container=test
    give_to_user
}

# An ordinary user with no capability, and no way to get one.
least='setpriv --reuid=nobody --regid=nogroup --clear-groups --bounding-set=-all --no-new-privs'

# usage: doctor_after SETUP PREFIX
doctor_after() {
    run --separate-stderr unshare --mount sh -ec "$1; $2 sbxfs doctor --json"
    report=$output
    missing=$(jq -r '[.items[] | select(.state == "missing").name] | join(",")' <<<"$report")
}

# usage: said CHECK FIELD
said() { jq -r --arg name "$1" ".items[] | select(.name == \$name).$2" <<<"$report"; }

@test "through sbxfs-enter, a user without capabilities runs a draft and applies it" {
    doctor_after true "$least sbxfs-enter"
    equals "$status:$missing" 0:
    contains "$(said fusermount3 detail)" "not needed"
    as_user sh -c 'echo one >file; echo secret >.env'
    run -0 $least sbxfs-enter sh -ec '
        sbxfs run --draft -s job -- sh -c "echo two >>file; ! cat .env 2>/dev/null"
        cat file; sbxfs apply job >/dev/null; sbxfs stop >/dev/null'
    equals "$output" one
    equals "$(<file)" $'one\ntwo'
}

@test "the capability of sbxfs-enter reaches neither a command nor the daemon, nor the host" {
    run -0 $least sbxfs-enter sh -ec '
        held() { sed -n "s/^Cap\(Prm\|Amb\):\t0*\(.\)/\2/p" | xargs; }
        held </proc/self/status
        sbxfs run -- cat /proc/self/status | held
        held <"/proc/$(pgrep -nx sbxfs-daemon)/status"
        sbxfs stop >/dev/null
        mount -t tmpfs tmpfs "$HOME"; touch "$HOME/inside"'
    equals "$output" $'200000 200000\n0 0\n0 0'
    [[ ! -e $HOME/inside ]]
}

@test "of what a workspace starts under sbxfs-enter, only the keeper and the sidecar can mount" {
    # Stand-ins note what each program is started with, before it can drop anything itself.
    mkdir "$T/bin" "$T/real" source
    cp /run/build/sbxfs{,-{daemon,enter,init,keeper,sidecar}} "$T/bin"
    cp /run/build/sbxfs-* "$T/real"
    cp /run/build/sbxfs /usr/bin/git "$T/real"
    for name in git sbxfs-{fetch,file,review,sandbox}; do
        cat >"$T/bin/$name" <<END
#!/bin/sh
echo $name \$(sed -n 's/^CapPrm:.0*\(.\)/\1/p' /proc/\$\$/status) >>$T/started
exec $T/real/$name "\$@"
END
        chmod +x "$T/bin/$name"
    done
    git -C source init -q
    git -C source commit -q --allow-empty -m start
    policy <<<'{mounts: {/work: {source: source, access: write}},
        profiles: {default: {exec: true, pin: true, network: ["127.0.0.1:8080"]}}}'
    give_to_user
    "$BATS_TEST_DIRNAME/attachment_server.py" "$T/fetched" 2>/dev/null 3>&- &
    wait_for test -e "$T/fetched"
    PATH=$T/bin:$PATH
    send() { $least sbxfs-enter sbxfs ctl "$1" | jq -ec '.result // error(tojson)'; }

    box=\"session\":$(send '{"op":"box.acquire","reuse_key":"k"}' | jq .session)
    send '{"op":"run.open","run":"r",'"$box"',"attachments":[{"url":"http://127.0.0.1:8080/file"}]}'
    send '{"op":"inbox.import","run":"r"}'
    send '{"op":"run.close","run":"r"}'
    send '{"op":"file.write",'"$box"',"path":"/work/new","content":"written"}'
    server=$(send '{"op":"exec",'"$box"',"background":true,"argv":["python3","-Sm","http.server","-b","127.0.0.1"]}')
    fetches() { [[ $(send '{"op":"exec",'"$box"',"argv":["curl","-s","--noproxy","*","127.0.0.1:8000/new"]}') == *written* ]]; }
    wait_for fetches
    equals "$(grep -l '^CapPrm:.0*200000$' /proc/[0-9]*/status | xargs sed -sn 's/^Name:.//p' | sort | xargs)" \
        "sbxfs-keeper sbxfs-sidecar"
    send '{"op":"exec.abort","exec":'"$(jq .exec <<<"$server")}"
    send '{"op":"exec.wait","exec":'"$(jq .exec <<<"$server")}"
    send '{"op":"draft.apply",'"$box}"
    equals "$(<source/new)" written
    # At a shell, sbxfs-review may have to start the workspace. Its git need not.
    $least sbxfs stop
    $least sbxfs-enter sbxfs run -s other -C /work -- touch more
    $least sbxfs stop
    $least sbxfs-enter sbxfs apply other
    $least sbxfs-enter sbxfs run -s other -C /work -- test -e more
    $least sbxfs stop
    equals "$(sort -u "$T/started" | paste -sd ,)" \
        "git 0,sbxfs-fetch 0,sbxfs-file 0,sbxfs-review 0,sbxfs-review 200000,sbxfs-sandbox 0"
}

@test "a volume that root owns can be written as far as its mode allows" {
    mkdir -m 755 closed
    echo theirs >closed/file
    chown root:nogroup .
    chmod 2775 .
    install -m 664 /dev/null other-group
    chgrp root other-group
    run -0 $least sbxfs-enter sh -c '
        sbxfs run -- sh -c "for f in new closed/new closed/file other-group; do
            (echo mine >>\$f) 2>/dev/null && echo \$f; done; cat closed/file"
        sbxfs stop >/dev/null'
    equals "$output" $'new\ntheirs'
    equals "$(cat new closed/* other-group)" $'mine\ntheirs'
}

@test "a later command joins the mounts of a container's main process, in its own directory" {
    needs_kernel "lists of children" test -e /proc/1/task/1/children
    unshare --pid --fork --kill-child --mount-proc $least timeout 600 sbxfs-enter \
        sh -c 'mount -t tmpfs tmpfs "$HOME"; echo first >"$HOME/mark"; touch ready; sleep 600' 3>&- &
    wait_for test -e ready
    later=(nsenter --target "$(pgrep --parent $!)" --mount --pid --wdns="$HOME/..")
    run -0 "${later[@]}" $least sbxfs-enter sh -c 'cat home/mark; mount -t tmpfs tmpfs work'
    equals "$output" first
    kill -KILL $!
    [[ ! -e $HOME/mark ]]
}

@test "commands that could not join each other share a workspace all the same" {
    $least sbxfs-enter sbxfs run --draft -s job -- touch one
    $least sbxfs-enter sbxfs run -s job -- cp one two
    equals "$($least sbxfs diff --name-status job)" $'A\tone\nA\ttwo'
    $least sbxfs stop
}

@test "sbxfs-enter makes no namespace where there is another way to mount, or none is allowed" {
    own=$(readlink /proc/self/ns/user)
    [[ $($least sbxfs-enter readlink /proc/self/ns/user) != "$own" ]]
    for prefix in env as_user "refuse-calls errno unshare $least"; do
        equals "$($prefix sbxfs-enter readlink /proc/self/ns/user)" "$own"
    done
    run -127 sbxfs-enter absent
    contains "$output" "cannot run absent: No such file"
    run -2 sbxfs-enter
}

@test "doctor names what keeps fusermount3 from mounting, and the advice works" {
    user='setpriv --reuid=nobody --regid=nogroup --clear-groups'
    for withheld in --no-new-privs --bounding-set=-all,+sys_admin --bounding-set=-sys_admin; do
        doctor_after true "$user $withheld"
        equals "$status:$missing" 1:fusermount3
        contains "$(said fusermount3 fix)" sbxfs-enter
        contains "$(said fusermount3 kubernetes)" "allowPrivilegeEscalation: true"
        contains "$(said fusermount3 docker)" "--cap-add SYS_ADMIN --cap-add DAC_OVERRIDE"
    done
    doctor_after true "$user --bounding-set=-all,+sys_admin,+dac_override"
    equals "$status:$missing" 0:
}

@test "doctor names the device, the volume and the limits" {
    doctor_after 'mount -t tmpfs tmpfs /dev; mknod -m 666 /dev/null c 1 3
        mount --bind -o ro $T $T; mount -t tmpfs -o ro tmpfs /sys/fs/cgroup' "$least sbxfs-enter"
    contains "$missing" "FUSE device"
    contains "$(said 'FUSE device' kubernetes)" "device plugin"
    equals "$(said 'FUSE device' docker)" "--device /dev/fuse"
    contains "$(said state detail)" "Read-only file system"
    contains "$(said state kubernetes)" fsGroup
    equals "$(said limits state)" note
    contains "$(said limits kubernetes)" resources.limits.memory
}

@test "doctor notes a state directory in the container's own layer" {
    as_user mkdir lower upper scratch "$SBXFS_STATE_DIR"
    doctor_after 'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch overlay $T/state' \
        "$least sbxfs-enter"
    equals "$status:$(said state state)" 0:note
    contains "$(said state kubernetes)" volumeMounts
}

@test "doctor names a state directory that a volume's group was let into" {
    as_user mkdir -m 2770 "$SBXFS_STATE_DIR"
    doctor_after true "$least sbxfs-enter"
    equals "$status:$missing" 1:state
    contains "$(said state kubernetes)" "fsGroupChangePolicy: OnRootMismatch"
    chmod 700 "$SBXFS_STATE_DIR"
    doctor_after true "$least sbxfs-enter"
    equals "$status:$missing" 0:
}

@test "doctor names each call that a seccomp filter refuses, and passes one that allows them" {
    for call in mount pivot_root setns umount2 unshare; do
        doctor_after true "refuse-calls errno $call $least sbxfs-enter"
        equals "$status:$(said seccomp detail)" "1:the filter refuses $call"
        contains "$missing" sandbox
    done
    contains "$(said seccomp kubernetes)" "seccompProfile.type: Unconfined"
    contains "$(said seccomp docker)" "seccomp=unconfined"
    doctor_after true "refuse-calls kill pivot_root $least sbxfs-enter"
    equals "$(said seccomp detail)" "the filter refuses pivot_root"
    doctor_after true "refuse-calls errno keyctl,bpf $least sbxfs-enter"
    equals "$status:$missing" 0:
}

@test "doctor names a masked /proc, which does not hinder the machine's root" {
    mask='mount --bind -o ro /proc/sys /proc/sys; mount --bind /dev/null /proc/cmdline'
    doctor_after "$mask" "$least sbxfs-enter"
    equals "$status:$missing" 1:/proc,sandbox
    contains "$(said /proc detail)" "/proc/sys, /proc/cmdline"
    contains "$(said /proc kubernetes)" "procMount: Unmasked, with the pod's hostUsers: false"
    contains "$(said /proc docker)" systempaths=unconfined
    doctor_after "$mask" env
    equals "$status:$missing" 0:
}

@test "doctor names an AppArmor profile under which no sandbox starts" {
    needs_plain_build "they read /proc"
    doctor_after 'mount -t tmpfs tmpfs /proc; mkdir -p /proc/self/attr/apparmor
        echo "docker-default (enforce)" >/proc/self/attr/apparmor/current' "$least"
    contains "$(said 'AppArmor profile' detail)" "docker-default is enforced"
    contains "$(said 'AppArmor profile' kubernetes)" "appArmorProfile.type: Unconfined"
    contains "$(said 'AppArmor profile' docker)" apparmor=unconfined
}

@test "doctor names each capability that root lacks, and those are enough" {
    chown -R root:root "$T"
    all=-all,+sys_admin,+net_admin,+net_bind_service,+setgid,+setpcap,+setuid
    doctor_after true "setpriv --bounding-set=$all"
    equals "$status:$missing" 0:
    for name in sys_admin net_admin setgid setpcap setuid; do
        doctor_after true "setpriv --bounding-set=$all,-$name"
        equals "$status:$(said capabilities detail)" "1:root lacks ${name^^}"
    done
    contains "$(said capabilities kubernetes)" capabilities.add
}

@test "doctor prints a container's settings only in a container" {
    run -1 $least sbxfs doctor
    contains "$output" "Kubernetes: set args, not command"
    contains "$output" "docker, podman: give no --entrypoint"
    run -1 env -u container -u KUBERNETES_SERVICE_HOST unshare --mount sh -ec "
        mount -t tmpfs tmpfs /mnt; mkdir /mnt/upper /mnt/work /mnt/root
        mount -t overlay -o lowerdir=/,upperdir=/mnt/upper,workdir=/mnt/work overlay /mnt/root
        rm -f /mnt/root/.dockerenv
        for dir in dev proc run; do mount --rbind /\$dir /mnt/root/\$dir; done
        chroot /mnt/root $least sbxfs doctor"
    contains "$output" "missing  fusermount3"
    [[ $output != *Kubernetes:* && $output != *"ok       seccomp"* ]]
}
