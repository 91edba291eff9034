# The Helm chart, installed as sbxfs-kubernetes(7) says, under the name "pool".
# shellcheck disable=SC2016 # scripts for a sandbox's shell, and filters for jq

# usage: deploy [OPTION]...   Installs or upgrades, and waits until every pod is new and ready.
deploy() {
    helm upgrade --install pool "$source_dir/deploy/helm/sbxfs" --reset-then-reuse-values \
        --set image.tag=trial,image.pullPolicy=Never,runner.fuseResource=sbxfs.example/fuse \
        --set runner.resources.requests.cpu=10m "$@" >notes
    kubectl rollout status --timeout=180s statefulset/pool-hub statefulset/pool-runner
}

uninstall() {
    helm uninstall pool
    eventually sh -ec 'left=$(kubectl get pods -o name); test -z "$left"'
}

# usage: begin_chart [OPTION]...   The case goes on in a directory of its own, with a client.
begin_chart() {
    source_dir=$PWD
    cd "$(mktemp -d -p "$HOME")" || return
    hub=pool-hub.$(own_namespace).svc.cluster.local:8470
    kubectl label namespace "$(own_namespace)" pod-security.kubernetes.io/enforce=privileged
    deploy "$@"
    kubectl get secret pool-tls -o 'jsonpath={.data.ca\.crt}' | base64 -d >ca.crt
    add_client
}

own_namespace() { kubectl config view -o 'jsonpath={..namespace}'; }
on_hub() { kubectl exec pool-hub-0 -- sbxfs hub "$@"; }
add_client() { on_hub client bot --runner 'pool-runner-*' --profile default >token; }
load() { "$source_dir/scripts/cluster/load.py" "$hub" token "$1"; }
secrets() { kubectl get secret pool-{join,metrics,tls} -o 'jsonpath={..data}' | sha256sum; }
pod_ids() { kubectl get pods "$@" -o 'jsonpath={..metadata.uid}'; }

# Retries a command for up to three minutes.
eventually() {
    local deadline=$((SECONDS + 180))
    until "$@"; do
        ((SECONDS < deadline)) || return
        sleep 1
    done
}

# usage: api PATH [CURL-OPTION]...
api() {
    curl -sS --connect-timeout 3 --cacert ca.crt --oauth2-bearer "$(<token)" "${@:2}" "https://$hub$1"
}
# usage: send RUNNER REQUEST
send() { api "/api/v1/runners/$1/requests" -d "$2"; }
# usage: runners_are STATE COUNT
runners_are() {
    api /api/v1/runners | jq -e --arg state "$1" "[.. | select(.state? == \$state)] | length == $2"
}
# usage: in_box KEY REQUEST   Adds the box's session to the request.
in_box() {
    local box
    box=$(send any "{\"op\": \"box.acquire\", \"reuse_key\": \"$1\", \"profile\": \"default\"}")
    jq -e .ok <<<"$box" >/dev/null || { echo "$box" && return; }
    send "$(jq -r .runner <<<"$box")" "$(jq -c --argjson more "$2" '{session: .result.session} + $more' <<<"$box")"
}
# usage: script SCRIPT   Prints the request that runs it.
script() { jq -nc --arg script "$1" '{op: "exec", argv: ["sh", "-ec", $script]}'; }
# usage: shell KEY SCRIPT   Prints its output, and fails if it does.
shell() {
    in_box "$1" "$(script "$2")" | jq -j 'if .result.exit_code == 0 then .result.stdout else error(tojson) end'
}
# usage: place RUNNER   Prints the key of a new box on that runner.
place() {
    local key
    for key in "$RANDOM"-{1..40}; do
        [[ $(in_box "$key" "$(script true)" | jq -r .runner) != "$1" ]] || { echo "$key" && return; }
    done
    return 1
}

# usage: crash POD   Kills every process in it, and waits for its container to start again.
crash() {
    local status='jsonpath={.status.containerStatuses[0]' id
    id=$(kubectl get pod "$1" -o "$status.containerID}")
    ctr tasks kill --all --signal KILL "${id##*/}"
    kubectl wait --timeout=120s --for="$status.restartCount}=1" "pod/$1"
}

# Waits until each of the nine boxes has had three more commands acknowledged.
load_goes_on() {
    local seen
    seen=$(wc -l <sent)
    eventually sh -c 'tail -n "+$(($0 + 1))" sent |
        jq -se "map(select(.output)) | group_by(.box) | map(select(length >= 3)) | length == 9"' "$seen"
}

case_chart_load() {
    local key slow loader before
    begin_chart
    eventually runners_are online 3
    : >sent
    load run &
    loader=$!
    load_goes_on
    jq -se 'group_by(.runner) | length == 3' sent

    # The command ends only after its runner has begun to drain, and has refused other work.
    key=$(place pool-runner-0)
    in_box "$key" "$(script 'touch /work/begun; sleep 12; echo finished | tee /work/end')" >slow &
    slow=$!
    eventually shell "$key" 'test -e /work/begun'
    kubectl delete pod pool-runner-0 --wait=false
    eventually runners_are draining 1
    in_box "$key" "$(script true)" | jq -e '.error.code == "runner_offline"'
    test ! -s slow
    wait "$slow"
    jq -e '.result.stdout == "finished\n"' slow
    load_goes_on
    test "$(shell "$key" 'cat /work/end')" = finished
    jq -se 'all(.output)' sent
    note "a deleted runner finished its command of 12 s, and left no command uncertain"

    # Its successor starts at once, on the same volume, while it may still be running.
    kubectl delete pod pool-runner-1 --force --grace-period=0
    load_goes_on
    crash pool-runner-2
    load_goes_on
    kubectl delete pod pool-hub-0
    load_goes_on
    crash pool-hub-0
    load_goes_on

    before=$(secrets && pod_ids pool-hub-0 pool-runner-{0,1,2})
    deploy --set runner.replicas=4
    test "$(secrets && pod_ids pool-hub-0 pool-runner-{0,1,2})" = "$before"
    place pool-runner-3
    note "an upgrade to four runners kept the Secrets and the pods, and the fourth got a box"
    before=$(pod_ids pool-runner-0)
    deploy --set runner.drainSeconds=50
    test "$(pod_ids pool-runner-0)" != "$before"
    load_goes_on
    note "a changed config replaced every runner's pod"

    touch stop
    wait "$loader"
    load check | while read -r line; do note "$line"; done
    load repeat
    { load check || echo failed; } >control
    grep -x failed control
    grep -x 'FAULT ran twice: 1' control
    note "the check finds a command that was repeated under another key"
}

# The notes are run as they are printed.
case_chart_notes() {
    begin_chart --set runner.replicas=1
    sed -n 's/^  //p' notes >first-steps
    bash -ec 'trap "kill \$(jobs -p)" EXIT; source ./first-steps' | tee said
    grep -F '"stdout":"hello\n"' said
    api /metrics | grep token_invalid
    api /metrics --oauth2-bearer "$(kubectl get secret pool-metrics -o 'jsonpath={.data.token}' | base64 -d)" |
        grep ^sbxfs_hub_
    { curl -sS "https://$hub/healthz" 2>&1 || true; } | grep 'certificate'
}

case_chart_secrets() {
    local paths=(/secrets/join-token /config/runner.yaml /data/state/runners/pool-runner-0.json)
    local path pod search
    begin_chart --set runner.replicas=1 --set-literal 'policy={mounts: {/work: {type: private, access: write}},
        profiles: {default: {exec: true}, admin: {exec: true}}}'
    eventually runners_are online 1
    # The runner can read each of these, and a job can read other files.
    shell box 'echo mine >/work/file; grep mine /work/file; ln -s /secrets /work/link'
    in_box box '{"op": "file.read", "path": "/work/file"}' | jq -e .ok
    for path in "${paths[@]}" /work/link/join-token; do
        [[ $path == /work/* ]] || kubectl exec pool-runner-0 -- test -s "$path" -a -r "$path"
        shell box "test ! -e $path; for root in /proc/[0-9]*/root; do test ! -e \$root$path; done"
        in_box box "{\"op\": \"file.read\", \"path\": \"$path\"}" | jq -e '.ok == false'
    done
    kubectl exec pool-runner-0 -- sh -c "cat ${paths[0]}; echo; grep -oE '[0-9a-f]{64}' ${paths[2]}" >words
    test "$(grep -c . words)" -ge 2
    echo "join-token-file: /secrets" >>words
    search="echo '$(<words)' | grep -rlsFf - /* /proc/[0-9]*/environ --exclude-dir=/proc \\
        --exclude-dir=/sys --exclude-dir=/dev --exclude-dir=/usr || true"
    shell box "$search" >found
    test ! -s found
    test "$(shell box "echo $(head -n 1 words) >/work/planted; $search")" = /work/planted
    for pod in pool-hub-0 pool-runner-0; do
        kubectl exec "$pod" -- test ! -e /var/run/secrets/kubernetes.io
    done
    kubectl exec pool-runner-0 -- ls /secrets | xargs | grep -x 'ca.crt join-token'

    # The policy, the client's grant and a runner's config have the profile. The join token has not.
    on_hub client bot --runner 'pool-runner-*' --profile default --profile admin
    kubectl exec pool-runner-0 -- sh -ec 'mkdir /data/other; cd /data/other
        sed "s/^profiles:.*/profiles: [default, admin]/" /config/runner.yaml >config
        echo "id: pool-runner-9" >>config
        SBXFS_STATE_DIR=$PWD/state sbxfs-enter sbxfs runner -c config </dev/null >log 2>&1 &'
    eventually runners_are online 2
    send pool-runner-9 '{"op": "session.open", "session": "a", "profile": "admin"}' |
        jq -e '.error.code == "profile_forbidden"'
    send pool-runner-9 '{"op": "session.open", "session": "a", "profile": "default"}' | jq -e .ok
}

# Scaling, a new install on kept volumes, and the loss of each kind of volume.
case_chart_volumes() {
    local key before session
    begin_chart --set runner.replicas=2
    eventually runners_are online 2
    key=$(place pool-runner-1)
    shell "$key" 'echo kept >/work/file'
    deploy --set runner.replicas=1
    kubectl wait --for=delete --timeout=90s pod/pool-runner-1
    in_box "$key" "$(script true)" | jq -e '.error.code == "runner_offline"'
    deploy --set runner.replicas=2
    shell "$key" 'grep kept /work/file'

    before=$(secrets)
    uninstall
    deploy --set runner.replicas=2
    test "$(secrets)" = "$before"
    eventually runners_are online 2
    shell "$key" 'grep kept /work/file'

    # A new join token, and a new name under the CA that the client has.
    kubectl delete secret pool-join
    deploy --set 'hub.names={hub.example}'
    eventually runners_are online 2
    curl -fsS --cacert ca.crt --connect-to "::$hub" https://hub.example/healthz

    kubectl delete pvc/data-pool-runner-1 pod/pool-runner-1
    eventually sh -c 'kubectl logs pool-runner-1 | grep "hub remove"'
    on_hub remove pool-runner-1
    eventually runners_are online 2
    shell "$key" 'test ! -e /work/file'

    key=$(place pool-runner-0)
    shell "$key" 'echo kept >/work/file'
    session=$(send any "{\"op\": \"box.acquire\", \"reuse_key\": \"$key\"}" | jq -r .result.session)
    kubectl delete pvc/data-pool-hub-0 pod/pool-hub-0
    eventually add_client
    eventually runners_are online 2
    send pool-runner-0 "{\"op\": \"box.acquire\", \"reuse_key\": \"$key\"}" | jq -e '.result.reused == false'
    kubectl exec pool-runner-0 -- sbxfs-enter sbxfs run -p /policy/policy.yaml -s "$session" -- cat /work/file |
        grep -x kept

    uninstall
    kubectl delete pvc,secret -l app.kubernetes.io/instance=pool
    test -z "$(kubectl get pods,pvc,secrets,configmaps,services -o name | grep pool)"
}

# usage: project_works   With project.yaml.
project_works() {
    local exec digest
    on_hub client bot --runner 'pool-runner-*' --profile default --apply
    eventually runners_are online 1
    in_box box '{"op": "file.write", "path": "/project/new", "content": "written\n"}' | jq -e .ok
    in_box box '{"op": "file.read", "path": "/project/new"}' | jq -e '.result.content == "written\n"'
    shell box 'cd /project; git add new; git -c user.name=Job -c user.email=job@example.invalid commit -m new
        grep -x "CapPrm:.0*" /proc/self/status'
    exec=$(in_box box "$(script 'exec git daemon --export-all --base-path=/project --listen=127.0.0.1' |
        jq '.background = true')" | jq -e .result.exec)
    eventually shell box 'git ls-remote git://127.0.0.1/.git | grep HEAD'
    kubectl exec pool-runner-0 -- sh -c 'grep -H "^CapPrm:.*[1-9a-f]0*$" /proc/[0-9]*/status | cut -d: -f1 |
        xargs -r sed -sn "s/^Name:.//p"' | sort -u | xargs | tee capable
    send pool-runner-0 "{\"op\": \"exec.abort\", \"exec\": $exec}" | jq -e .ok
    send pool-runner-0 "{\"op\": \"exec.wait\", \"exec\": $exec}" | jq -e .ok
    in_box box '{"op": "checkpoint.create"}' | jq -e .ok
    in_box box '{"op": "draft.update"}' | jq -e .ok
    digest=$(in_box box '{"op": "draft.diff"}' | jq -e .result.digest)
    kubectl exec pool-runner-0 -- test ! -e /data/project/new
    in_box box "{\"op\": \"draft.apply\", \"digest\": $digest}" | jq -e .ok
    kubectl exec pool-runner-0 -- cat /data/project/new | grep -x written
}

case_chart_project() {
    begin_chart -f "$PWD/scripts/cluster/project.yaml"
    project_works
    test "$(<capable)" = 'sbxfs-keeper sbxfs-remote sbxfs-sidecar'
}

# With Secrets of the user's own, too.
case_chart_privileged() {
    local own=$HOME/own-$RANDOM
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub \
        -addext "subjectAltName=DNS:pool-hub,DNS:pool-hub.$(own_namespace).svc.cluster.local" \
        -keyout "$own.key" -out "$own.crt"
    kubectl create secret generic pool-tls --from-file="tls.crt=$own.crt,tls.key=$own.key,ca.crt=$own.crt"
    kubectl create secret generic mine --from-literal="token=$(openssl rand -hex 32)"
    begin_chart -f "$PWD/scripts/cluster/project.yaml" --set runner.privileged=true,runner.fuseResource= \
        --set secrets.tls=pool-tls,secrets.join=mine,hub.url=https://pool-hub:8470
    project_works
}

# A runner that could start no sandbox stays out of the pool, and says why.
case_chart_doctor() {
    begin_chart --set runner.replicas=0
    mkdir -p /var/lib/kubelet/seccomp
    echo '{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["pivot_root"], "action": "SCMP_ACT_ERRNO"}]}' \
        >/var/lib/kubelet/seccomp/tight.json
    helm upgrade pool "$source_dir/deploy/helm/sbxfs" --reuse-values \
        --set runner.replicas=1,runner.seccompProfile=tight.json
    eventually sh -c 'kubectl logs pool-runner-0 -c doctor | grep "the filter refuses pivot_root"'
    runners_are online 0
    deploy --set runner.seccompProfile=
    eventually runners_are online 1
}
