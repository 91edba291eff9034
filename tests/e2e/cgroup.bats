# Where a sandbox's control group goes under cgroup v2. Each test has a real subtree of its own,
# which a cgroup namespace shows as the whole tree. Scripts stand in for systemctl and busctl.
load common

C=/sys/fs/cgroup

setup() {
    common_setup
    mkdir "$T/bin" "$T/units"
    tree=$(findmnt -rnt cgroup2 -o TARGET | head -n 1)
    needs_kernel "a mounted cgroup v2 hierarchy" test -n "$tree"
    tree=$(mktemp -d "$tree$(sed -n 's/^0:://p' /proc/self/cgroup)/sbxfs-test.XXXXXX")
    chmod 755 "$tree"
    echo DefaultTasksMax=4915 >"$T/units/manager"
    install -m 666 /dev/null "$T/calls"
    cat >"$T/bin/systemctl" <<END
#!/bin/sh
cat "$T/units/\${6:-manager}" | grep -E "^(\$(echo "\$4" | tr , '|'))="
END
    cat >"$T/bin/busctl" <<END
#!/bin/sh
echo "\$*" >>$T/calls
scope=$C/\$(cat $T/slice)/\$9
mkdir "\$scope" && echo "\${18}" >"\$scope/cgroup.procs" && echo 'o "/job/1"'
END
    chmod 755 "$T"/bin/*
    systemd='mkdir -p /run/systemd/system'
}

teardown() {
    common_teardown
    [[ -z $tree ]] || wait_for find "$tree" -depth -type d -delete
}

# usage: ask_from GROUP [SETUP] [PREFIX]   Prints the chosen parent, and where the caller then is.
ask_from() {
    mkdir -p "$tree/$1"
    run sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$tree" unshare --cgroup --mount sh -ec "
        umount -R $C; mount -t cgroup2 cgroup2 $C; echo 0 >$C/$1/cgroup.procs
        mount --bind $T/bin /usr/local/bin; mount -t tmpfs tmpfs /run/systemd --mkdir; $systemd
        ${2:-true}; exec ${3:-} cgroup-parent"
    output=${output//$C/}
}

mark() { mkdir -p "$tree/$1" && setfattr -n user.delegate -v 1 "$tree/$1"; }
groups() { (cd "$tree" && find . -mindepth 1 -type d -printf '%P\n' | sort | xargs); }
# Where version 1 has the controllers there are no such files, so one is put in their place.
with_limit() { echo "mount -t tmpfs tmpfs $C/$1; echo $3 >$C/$1/$2"; }
nobody='setpriv --reuid=nobody --regid=nogroup --clear-groups'

@test "in a delegated unit the group goes below the unit, whose processes move to a leaf" {
    unit=system.slice/ci.service
    mark $unit
    sleep 300 3>&- &
    echo $! >"$tree/$unit/cgroup.procs"
    ask_from $unit
    equals "$output" "/$unit /$unit/sbxfs-main"
    equals "$(cat "$tree/$unit/cgroup.procs")" ""
    equals "$(cat "$tree/$unit/sbxfs-main/cgroup.procs")" $!
    ask_from $unit/sbxfs-main
    equals "$output" "/$unit /$unit/sbxfs-main"
    equals "$(groups)" "system.slice $unit $unit/sbxfs-main"
    [[ ! -s $T/calls ]]
}

@test "a user's manager, which marks no group, is asked whether a unit is delegated" {
    manager=user.slice/user-65534.slice/user@65534.service
    mark $manager
    mkdir -p "$tree/$manager/app.slice/job.scope"
    chown -R nobody "$tree/$manager"
    echo Delegate=yes >"$T/units/job.scope"
    ask_from $manager/app.slice/job.scope true "$nobody"
    equals "$output" "/$manager/app.slice/job.scope /$manager/app.slice/job.scope/sbxfs-main"

    echo $manager/app.slice >"$T/slice"
    ask_from $manager/app.slice/terminal.scope true "$nobody"
    [[ $output == "/$manager/app.slice/sbxfs-"*.scope/sbxfs-main ]]
    [[ $(cat "$T/calls") == --user*"Delegate b true"*"Slice s app.slice 0" ]]
}

@test "another unit gets a scope in its slice from systemd, and no group of sbxfs's making" {
    slice=user.slice/user-0.slice
    echo $slice >"$T/slice"
    printf 'DevicePolicy=auto\nIPAddressDeny=\nRestrictNetworkInterfaces=~\n' >"$T/units/session-1.scope"
    ask_from $slice/session-1.scope "$(with_limit $slice/session-1.scope pids.max 4915)"
    scope=$(cut -d ' ' -f 9 "$T/calls")
    equals "$output" "/$slice/$scope /$slice/$scope/sbxfs-main"
    [[ $(cat "$T/calls") == --system*"Delegate b true"*"Slice s user-0.slice 0" ]]
    equals "$(groups)" "user.slice $slice $slice/$scope $slice/$scope/sbxfs-main $slice/session-1.scope"
}

@test "a unit that has limits and no delegation is not left" {
    unit=system.slice/ci.service
    echo system.slice >"$T/slice"
    for limit in 'memory.max 1048576' 'pids.max 100' 'cpu.max 50000'; do
        # shellcheck disable=SC2086
        ask_from $unit "$(with_limit $unit $limit)"
        equals "$status $output" "1 sbxfs: ci.service is not delegated, and a scope outside it \
would escape its limit (${limit% *})"
    done
    printf 'DevicePolicy=auto\nIPAddressDeny=0.0.0.0/0\n' >"$T/units/ci.service"
    ask_from $unit
    contains "$output" "would escape its limit (a device or network filter)"
    rm "$T/units/ci.service"
    ask_from $unit true "$nobody"
    equals "$output" "sbxfs: the control group /$unit is not delegated"
    equals "$(groups)" "system.slice $unit"
    [[ ! -s $T/calls ]]
}

@test "when systemd gives no scope, nothing is made in its slices" {
    echo missing.slice >"$T/slice"
    ask_from system.slice/ci.service
    contains "$output" "systemd made no scope"
    systemd=true
    ask_from system.slice/ci.service
    contains "$output" "is not delegated"
    equals "$(groups)" "system.slice system.slice/ci.service"
}

@test "a leaf that another manager chose is left alone, and its limits are not escaped" {
    mark system.slice/ci.service
    ask_from system.slice/ci.service/jobs/7
    equals "$output" "/system.slice/ci.service/jobs /system.slice/ci.service/jobs/7"
    systemd=true
    ask_from init
    equals "$output" " /init"
    ask_from init "$(with_limit init memory.max 1048576)"
    equals "$status $output" "1 sbxfs: a control group beside /init would escape its memory.max"
}

@test "the top group of a container is used, once its processes are in a leaf" {
    systemd=true
    ask_from .
    equals "$output" " /sbxfs-main"
}
