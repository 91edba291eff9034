# What a container needs: pod.yaml works, and fails for the reason that doctor gives once any of
# its settings is taken away.
# shellcheck disable=SC2016 # scripts for a pod's shell

# usage: start_pod NAME EDIT   EDIT is a jq filter on pod.yaml, with the words defined here.
start_pod() {
    kubectl create --dry-run=client -o json -f scripts/cluster/pod.yaml | jq --arg name "$1" '
        def container: .spec.containers[0];
        def security: container.securityContext;
        def host_users: del(.spec.hostUsers, security.procMount);
        def as_root: .spec.securityContext = {runAsUser: 0};
        def grant(names): security.allowPrivilegeEscalation = true | security.capabilities.add = names;
        .metadata.name = $name | '"$2" | kubectl create -f - &&
        kubectl wait --for=condition=Ready --timeout=90s "pod/$1"
}

# usage: in_pod NAME SCRIPT
in_pod() { kubectl exec "$1" -- sbxfs-enter sh -ec "$2"; }

# usage: works NAME
works() {
    in_pod "$1" 'sbxfs doctor
        mkdir /data/project; cd /data/project; git init -q; echo one >file; echo secret >.env
        sbxfs run --draft -s job -- sh -ec "echo two >>file; git add file; test ! -e .env"
        test "$(cat file)" = one
        sbxfs ctl "{\"op\": \"exec\", \"argv\": [\"cat\", \"file\"]}" | grep -F "one\\n"
        sbxfs checkpoint job; sbxfs apply job
        test "$(tail -n 1 file)" = two'
}

# usage: lacks NAME CHECK TEXT   Doctor says so, and no sandbox with a network list starts.
lacks() {
    { in_pod "$1" 'sbxfs doctor --json' || true; } | jq -e --arg check "$2" --arg text "$3" '
        .items[] | select(.name == $check) | debug | .state == "missing" and (.detail | contains($text))'
    in_pod "$1" 'mkdir /data/project; cd /data/project
        sbxfs run --net example.invalid true || status=$?; test "$status" = 125'
}

case_least() {
    start_pod least .
    works least
    in_pod least 'test "$(readlink /proc/self/ns/mnt)" = "$(readlink /proc/$(cut -d" " -f1 /proc/1/task/1/children)/ns/mnt)"'
    # The top of a volume belongs to root.
    start_pod top '.spec.volumes += [{name: "work", emptyDir: {}}] |
        container.volumeMounts += [{name: "work", mountPath: "/work"}]'
    in_pod top 'cd /work; sbxfs run touch made; test -f made'
}

case_device() {
    start_pod none 'del(container.resources)'
    lacks none 'FUSE device' 'No such file'
    start_pod path 'del(container.resources) |
        .spec.volumes += [{name: "fuse", hostPath: {path: "/dev/fuse"}}] |
        container.volumeMounts += [{name: "fuse", mountPath: "/dev/fuse"}]'
    lacks path 'FUSE device' 'not permitted'
}

case_privileged() {
    start_pod user 'host_users | del(container.resources) | security = {privileged: true}'
    works user
    start_pod root 'host_users | as_root | del(container.resources) | security = {privileged: true}'
    works root
    in_pod root 'sbxfs doctor' | grep -E '^ok +limits'
}

case_seccomp() {
    local id call calls=(clone mount pivot_root setns umount2 unshare)
    start_pod default 'security.seccompProfile.type = "RuntimeDefault"'
    lacks default seccomp 'clone, mount, setns, umount2, unshare'
    id=$(kubectl get pod default -o 'jsonpath={.status.containerStatuses[0].containerID}')
    mkdir -p /var/lib/kubelet/seccomp
    for call in none "${calls[@]}"; do
        ctr containers info "${id##*/}" | jq --arg without "$call" '.Spec.linux.seccomp |
            .syscalls += [{names: ($ARGS.positional - [$without]), action: "SCMP_ACT_ALLOW"}]' \
            --args "${calls[@]}" >"/var/lib/kubelet/seccomp/without-$call.json"
        start_pod "${call/_/-}" \
            "security.seccompProfile = {type: \"Localhost\", localhostProfile: \"without-$call.json\"}"
        if [[ $call == none ]]; then works none; else lacks "${call/_/-}" seccomp "$call"; fi
    done
}

case_proc() {
    start_pod masked 'del(security.procMount)'
    lacks masked /proc /proc/sys
    { start_pod shared 'del(.spec.hostUsers)' 2>&1 || true; } | grep 'hostUsers. must be false'
}

case_fusermount() {
    start_pod setuid 'grant(["SYS_ADMIN", "DAC_OVERRIDE"])'
    works setuid
    in_pod setuid 'sbxfs doctor' | grep 'fusermount3 can mount'
    start_pod bare 'container.command = ["tini", "--"]'
    { kubectl exec bare -- sbxfs doctor || true; } | grep -E '^missing +fusermount3'
}

case_root() {
    local needed='["SYS_ADMIN", "NET_ADMIN", "NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID"]' name
    start_pod root "host_users | as_root | grant($needed)"
    works root
    for name in $(jq -r '.[]' <<<"$needed"); do
        start_pod root-"$(tr A-Z_ a-z- <<<"$name")" "host_users | as_root | grant($needed - [\"$name\"])"
        lacks root-"$(tr A-Z_ a-z- <<<"$name")" capabilities "$name"
    done
}

case_limits() {
    start_pod least .
    kubectl exec -i least -- sh -c 'mkdir /data/project; cat >/data/policy.yaml' <<'END'
version: 1
mounts:
  /src: {source: project, access: write}
profiles:
  many: {allow: [/src], limits: {processes: 40}}
  few: {allow: [/src], limits: {processes: 5}}
  small: {allow: [/src], limits: {memory: 1G}}
END
    in_pod least 'job="for i in 1 2 3 4 5 6 7 8; do sleep 9 & done"
        run() { sbxfs run -p /data/policy.yaml -s "$1" --profile "$1" -- sh -c "$job" 2>&1; }
        run many
        run few | grep fork
        run small | grep "cannot enforce"'
}

# With the runtime's defaults and no device. Were SIGTERM not passed on, the deletion would time out.
case_hub() {
    start_pod hub 'host_users | del(container.resources) | .spec.terminationGracePeriodSeconds = 300 |
        security.seccompProfile.type = "RuntimeDefault" |
        container.args = ["sbxfs", "hub", "serve", "--listen", "127.0.0.1:8080"] |
        container.readinessProbe = {periodSeconds: 1, exec: {command: ["bash", "-c", ": </dev/tcp/127.0.0.1/8080"]}}'
    kubectl delete pod hub --timeout=60s
}

case_state() {
    start_pod layer 'del(container.volumeMounts) | security.readOnlyRootFilesystem = false'
    works layer
    in_pod layer 'sbxfs doctor' | grep -E '^note +state'
    start_pod closed 'del(container.volumeMounts)'
    { in_pod closed 'sbxfs doctor' || true; } | grep -E '^missing +state .*Read-only'
}

# A draft on a claim outlives its pod, whose user namespace maps other ids each time.
case_claim() {
    local claim='.spec.volumes[0] = {name: "data", persistentVolumeClaim: {claimName: "data"}}'
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}'
    start_pod first "$claim"
    in_pod first 'mkdir /data/project; cd /data/project; sbxfs run --draft -s job -- touch kept'
    kubectl delete pod first
    start_pod second "$claim"
    in_pod second 'cd /data/project; test ! -e kept; sbxfs run -s job -- test -f kept'
    kubectl delete pod second
    start_pod third "$claim | del(.spec.securityContext.fsGroupChangePolicy)"
    { in_pod third 'sbxfs doctor' || true; } | grep -E '^missing +state +others can write'
}

case_service() {
    start_pod server '.metadata.labels.app = "server" | container.args = ["git", "daemon",
        "--export-all", "--base-path=/data"]'
    in_pod server 'git init -q --bare /data/repository'
    kubectl expose pod server --port 9418
    start_pod client .
    timeout 60 bash -c 'until kubectl exec client -- git ls-remote git://server/repository; do
        sleep 1; done'
}
