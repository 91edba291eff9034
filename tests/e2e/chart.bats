# The Helm chart, without a cluster. scripts/cluster/chart-cases.bash installs it on one.
# shellcheck disable=SC2016 # filters for jq
load requests

setup() {
    common_setup
    helm=/opt/sbxfs-test/helm/bin/helm chart=$SBXFS_SOURCE/deploy/helm/sbxfs
    [[ -x $helm ]] || skip "$helm is missing; scripts/check installs it with micromamba"
    device=(--set runner.fuseResource=example.com/fuse)
    # Making a certificate takes most of helm's time.
    quick=("${device[@]}" --set secrets.tls=own-tls)
}

teardown() { common_teardown; }

# usage: render [OPTION]...   Sets $objects, a map from KIND/NAME, and the pods $hub and $runner.
render() {
    "$helm" template "${release:-pool}" "$chart" --namespace "${namespace:-jobs}" "$@" >"$T/rendered"
    objects=$(python3 -c 'import json, sys, yaml
print(json.dumps({o["kind"] + "/" + o["metadata"]["name"]: o for o in yaml.safe_load_all(sys.stdin)}))' <"$T/rendered")
    hub=$(object "StatefulSet/${release:-pool}-hub" .spec.template)
    runner=$(object "StatefulSet/${release:-pool}-runner" .spec.template)
}

# usage: object KIND/NAME FILTER
object() { jq -jc --arg name "$1" ".[\$name] | $2" <<<"$objects"; }

# usage: refuses TEXT [OPTION]...
refuses() {
    run -1 "$helm" template "${release:-pool}" "$chart" "${@:2}"
    contains "$output" "$1"
}

# usage: lay_out POD DIR   Writes the files that a kubelet would mount, below DIR. The paths in them
# start with DIR too.
lay_out() {
    local path content
    jq -r --argjson objects "$objects" '.spec | .volumes as $volumes | .containers[0].volumeMounts[] |
        . as $mount | $volumes[] | select(.name == $mount.name) |
        if .configMap then
            "\($mount.mountPath) \($objects["ConfigMap/" + .configMap.name].data[$mount.subPath] | @base64)"
        else
            .projected.sources[].secret | $objects["Secret/" + .name].data as $data | .items[] |
                "\($mount.mountPath)/\(.path) \($data[.key])"
        end' <<<"$1" | while read -r path content; do
        base64 -d <<<"$content" | below "$2" | install -D -m 440 /dev/stdin "$2$path"
    done
}
below() { sed -E "s#([ =])/(secrets|config|policy)/#\\1$1/\\2/#"; }

# usage: in_pod POD DIR FILTER   Becomes the command line that FILTER finds in the container.
in_pod() {
    local words
    mapfile -t words < <(jq -r ".spec.containers[0] | $3[]" <<<"$1" | below "$2")
    SBXFS_STATE_DIR=$2/state exec unshare --uts sh -c 'hostname "$0" && exec "$@"' "${2##*/}" "${words[@]}"
}
probe() { (in_pod "$runner" "$T/pool-runner-0" ".$1Probe.exec.command"); }

@test "the chart passes helm's strict checks" {
    "$helm" lint --strict "$chart" "${quick[@]}"
    "$helm" lint --strict "$chart" --set runner.privileged=true,secrets.tls=own-tls \
        -f "$SBXFS_SOURCE/scripts/cluster/project.yaml"
}

@test "a hub and a runner start from what the chart renders, and a box keeps its files" {
    render "${device[@]}" --set-json 'profiles=["default", "null", "1"]' \
        --set-literal "policy=$(sed -n '/^policy:/,/^$/s/^  //p' "$chart/values.yaml")"'
  "null": {exec: true}
  "1": {exec: true}
  other: {exec: true}'
    lay_out "$hub" "$T/pool-hub-0"
    lay_out "$runner" "$T/pool-runner-0"
    sbxfs check "$T/pool-runner-0/policy/policy.yaml"
    echo "127.0.0.1 localhost pool-hub.jobs.svc" >"$T/hosts"
    mount --bind "$T/hosts" /etc/hosts
    in_pod "$hub" "$T/pool-hub-0" .args 3>&- &
    ca=$T/pool-runner-0/secrets/ca.crt url=https://pool-hub.jobs.svc:8470
    wait_for curl -fs --cacert "$ca" "$url$(jq -r '.spec.containers[0].readinessProbe.httpGet.path' <<<"$hub")"
    run -22 curl -fs --cacert "$ca" "$url/metrics"
    curl -fs --cacert "$ca" --oauth2-bearer "$(object Secret/pool-metrics '.data.token | @base64d')" "$url/metrics"

    token=$(SBXFS_STATE_DIR=$T/pool-hub-0/state sbxfs hub client app --runner 'pool-runner-*' \
        --profile default --profile null --profile 1 --profile other)
    send() { SBXFS_HUB_URL=$url SBXFS_HUB_CA=$ca SBXFS_HUB_TOKEN=$token sbxfs hub send pool-runner-0 "$1"; }
    run -1 probe liveness
    for round in 1 2; do
        in_pod "$runner" "$T/pool-runner-0" .args 3>&- &
        wait_for probe readiness
        probe liveness
        for profile in default null 1; do
            box=$(send "{\"op\":\"box.acquire\",\"reuse_key\":\"$profile\",\"profile\":\"$profile\"}" | jq .result.session)
            holds "$(send "$(shell_exec 'echo >>/work/file; wc -l </work/file' "\"session\":$box")")" \
                ".result.stdout == \"$round\\n\""
        done
        holds "$(send '{"op":"box.acquire","reuse_key":"x","profile":"other"}')" '.error.code == "profile_forbidden"'
        holds "$(send "$(shell_exec "ls /work/file $T/pool-runner-0/*/*" "\"session\":$box")")" \
            '.result.stdout == "/work/file\n"'
        kill -TERM $!
        wait $!
    done
    umount /etc/hosts
}

@test "pods get the least that works, and privileges only on request" {
    refuses "set runner.fuseResource"
    render "${quick[@]}"
    for pod in "$hub" "$runner"; do
        holds "$pod" '.spec.automountServiceAccountToken == false' '.spec.securityContext.runAsNonRoot' \
            '.spec | all(.containers[], .initContainers[]?; .command == null and (.securityContext |
                .privileged == null and .allowPrivilegeEscalation == false and
                .capabilities == {drop: ["ALL"]} and .readOnlyRootFilesystem))'
    done
    holds "$hub" '.spec.containers[0].securityContext.seccompProfile.type == "RuntimeDefault"'
    holds "$runner" '.spec.hostUsers == false' '.spec.terminationGracePeriodSeconds == 75' \
        '.spec.containers[0].resources.limits == {memory: "4Gi", "example.com/fuse": 1}' \
        '[.spec.volumes[].projected.sources[]?.secret.items[].key] == ["token", "ca.crt"]'
    equals "$(object StatefulSet/pool-hub .spec.replicas)" 1
    render --set runner.privileged=true,secrets.tls=own-tls,runner.resources=null
    holds "$runner" '.spec.hostUsers == null' '.spec.containers[0].securityContext.privileged'
    holds "$hub" '.spec.containers[0].securityContext.privileged == null'
}

@test "existing Secrets are used, and values stay text" {
    printf '\xef\xbb\xbf# "\xc3\xa9" {{ .x }} $(y) \\\r\nmounts: {/work: {type: private}}\r\n\r\n' >policy
    release=null namespace=1 render "${device[@]}" --set-file policy=policy --set hub.publicCA=true \
        --set-string secrets.tls=1,secrets.join=true,secrets.metrics=no,image.tag=1.10 \
        --set-string runner.storage.className=0,runner.seccompProfile=on,hub.url=https://hub.example \
        --set-string 'image.pullSecrets={007},runner.nodeSelector.fuse=true'
    holds "$objects" 'keys | all(startswith("Secret/") | not)' 'all(.metadata.namespace == "1")' \
        'all(.metadata.labels["app.kubernetes.io/instance"] == "null")'
    holds "$hub" '[.spec.volumes[0].projected.sources[].secret.name] == ["1", "true", "no"]'
    holds "$runner" '.spec.containers[0].image == "localhost/sbxfs:1.10"' \
        '.spec.imagePullSecrets == [{name: "007"}]' '.spec.nodeSelector == {fuse: "true"}' \
        '.spec.containers[0].securityContext.seccompProfile.localhostProfile == "on"'
    equals "$(object StatefulSet/null-runner '.spec.volumeClaimTemplates[0].spec.storageClassName | tojson')" '"0"'
    object ConfigMap/null-runner '.data["policy.yaml"]' | cmp - policy
    sbxfs check policy
    lacks "$(object ConfigMap/null-runner '.data["runner.yaml"]')" ca:
}

@test "runners restart for a new policy or config, and not for another count" {
    render "${quick[@]}"
    first=$runner
    render "${quick[@]}" --set runner.replicas=5
    equals "$runner" "$first"
    for change in runner.apply=true "policy=mounts: none"; do
        render "${quick[@]}" --set "$change"
        [[ $runner != "$first" ]]
    done
}

@test "a project's volumes and init containers reach the runners" {
    render "${quick[@]}" -f "$SBXFS_SOURCE/scripts/cluster/project.yaml" \
        --set-json 'runner.extraVolumes=[{"name": "cache", "emptyDir": {}}]' \
        --set-json 'runner.extraVolumeMounts=[{"name": "cache", "mountPath": "/cache"}]'
    holds "$runner" '[.spec.initContainers[].name] == ["doctor", "source"]' \
        '.spec.volumes[-1].name == "cache"' '.spec.containers[0].volumeMounts[-1].mountPath == "/cache"'
    mkdir project
    object ConfigMap/pool-runner '.data["policy.yaml"]' | sed 's|/data/||' >policy
    sbxfs check policy
}

@test "a misspelt or unusable value is refused by name" {
    refuses replica "${quick[@]}" --set runner.replica=2
    refuses runners "${quick[@]}" --set runners.replicas=2
    refuses replicas "${quick[@]}" --set hub.replicas=2
    refuses limit "${quick[@]}" --set runner.resources.limit.memory=1Gi
    refuses privileged --set-string runner.privileged=false
    refuses profiles "${quick[@]}" --set 'profiles={a b}'
    refuses policy "${quick[@]}" --set policy=
    refuses hub/url "${quick[@]}" --set hub.url=http://hub
    refuses "needs secrets.tls" "${device[@]}" --set hub.publicCA=true
    refuses hub.joinLimit "${quick[@]}" --set runner.replicas=33
    release=1 refuses "start with a letter" "${quick[@]}"
}
