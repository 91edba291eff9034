# Keeps a cluster apart from the machine: scripts/cluster/node does the rest from inside.

# This process's directory in each hierarchy of control groups.
own_cgroups() {
    local point type options controllers path
    findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | while read -r point type options; do
        while IFS=: read -r _ controllers path; do
            if [[ $type == cgroup2 && -z $controllers ||
                $type == cgroup && $controllers && ,$options, == *,$controllers,* ]]; then
                echo "$point ${path%/}"
            fi
        done </proc/self/cgroup
    done
}

# What a node would change if it could. Left out are counters, and what grows with every mount.
machine_state() {
    sysctl -a 2>/dev/null | grep -vE \
        '^(fs\.(aio-nr|dentry-state|file-nr|inode-|quota)|kernel\.(ns_last_pid|pty\.nr|random|perf_event_max_sample))|_count ='
    cut -d' ' -f1 /proc/modules 2>/dev/null || true
    findmnt -rn -t cgroup,cgroup2 -o TARGET,FS-OPTIONS
    find /sys/fs/cgroup -maxdepth 2 -type d \( -name 'kube*' -o -name 'k8s*' -o -name 'sbxfs-cluster*' \)
}

is_confining() { ! flock --nonblock --shared "$TOOLS/lock" true; }

# Also removes what a run that was killed has left.
remove_node() {
    local dir
    [[ -f $TOOLS/cgroups ]] && while read -r _ dir; do
        for _ in {1..100}; do
            [[ -d $dir ]] || break
            find "$dir" -depth -type d -delete 2>/dev/null || sleep 0.1
        done
        [[ ! -d $dir ]] || { echo "cannot remove $dir" >&2 && return 1; }
    done <"$TOOLS/cgroups"
    rm -rf --one-file-system "$TOOLS"/{cgroups,node}
}

make_cgroups() {
    local point path dir file
    own_cgroups | while read -r point path; do
        dir=$point$path/sbxfs-cluster.$$
        echo "$point $dir" >>"$TOOLS/cgroups"
        mkdir "$dir"
        for file in cpuset.cpus cpuset.mems; do
            [[ ! -f $dir/$file ]] || cat "$dir/../$file" >"$dir/$file"
        done
    done
}

finish() {
    local status=$?
    trap '' INT TERM HUP
    # The death of its process 1 ends all that is in a namespace.
    kill -KILL "$confined" 2>/dev/null || true
    wait "$confined" 2>/dev/null || true
    remove_node || status=1
    if ! diff <(echo "$state_before") <(machine_state) >&2; then
        echo "the machine's settings changed while the cluster was up" >&2
        status=1
    fi
    exit "$status"
}

# usage: confine COMMAND...   Exits with its status.
confine() {
    exec 9>"$TOOLS/lock"
    flock --nonblock 9 || { echo "a cluster is up already; see scripts/try-cluster enter" >&2 && exit 1; }
    remove_node
    state_before=$(machine_state) confined=
    trap finish EXIT
    trap 'exit 130' INT TERM HUP
    make_cgroups
    mkdir "$TOOLS/node"
    (
        while read -r _ dir; do echo "$BASHPID" >"$dir/cgroup.procs"; done <"$TOOLS/cgroups"
        echo "$BASHPID" >"$TOOLS/node/pid"
        exec setpriv --pdeathsig KILL --bounding-set=-sys_module,-sys_time,-sys_boot \
            env --default-signal=INT,QUIT \
            unshare --mount --pid --net --cgroup --uts --ipc --fork --kill-child --mount-proc "$@"
    ) <&0 9>&- &
    confined=$!
    wait "$confined"
    exit
}

# usage: enter_confined COMMAND...   Waits for a cluster that is still starting.
enter_confined() {
    while is_confining && [[ ! -f $TOOLS/node/ready ]]; do sleep 0.2; done
    is_confining || { echo "no cluster is up; see scripts/try-cluster up" >&2 && return 1; }
    # shellcheck disable=SC2016 # for the inner shell
    nsenter --target "$(pgrep --parent "$(<"$TOOLS/node/pid")")" --mount --pid --net --uts --ipc \
        --wdns="$PWD" bash -c 'source "$TOOLS/node/environment" && exec "$@"' - "$@"
}
