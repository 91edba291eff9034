sbxfs-kubernetes(7)

# NAME

sbxfs-kubernetes - run sbxfs in a container, and on Kubernetes

# THE IMAGE

At the top of the source tree, this builds one image for hubs and runners:

```
buildah build -f deploy/Containerfile -t sbxfs .
```

It has sbxfs, bubblewrap, fuse3, git and Debian's certificate authorities.
*--build-arg BASE=*_IMAGE_ takes another Debian image in place of
_debian:bookworm-slim_. A job sees the image's _/usr_, so add its tools in an
image of your own that starts from this one.

The image runs as user and group 1000, and keeps its state in _/data/state_.
Its entry point is *tini*, which reaps orphans and passes signals on, followed by
*sbxfs-enter*. Its default command is *sbxfs doctor*, which names whatever the
container lacks, with the Kubernetes field and the docker or podman flag for it.

# INSTALLING THE CHART

The Helm chart in _deploy/helm/sbxfs_ runs a hub and a pool of runners, as two
StatefulSets with a volume for each pod. The runners enrol themselves; see *A POOL
OF RUNNERS* in *sbxfs-protocol*(7). The cluster needs a storage class, user
namespaces for pods, and a device plugin for _/dev/fuse_. Push the image where the
cluster can pull it, and name it and the plugin's resource:

```
# values.yaml
image: {repository: registry.example.com/sbxfs, tag: "0.2.0"}
runner: {fuseResource: example.com/fuse}
```

```
kubectl create namespace sbxfs
kubectl label namespace sbxfs pod-security.kubernetes.io/enforce=privileged
helm upgrade --install pool deploy/helm/sbxfs -n sbxfs -f values.yaml
```

Helm then prints the commands that add a client and send a first request. The
examples here assume that the release is named _pool_. Its pods are _pool-hub-0_,
_pool-runner-0_, _pool-runner-1_ and so on, and the hub's Service is _pool-hub_,
on port 8470.

The runners get the settings of *WHAT A CONTAINER NEEDS*. Without a device plugin,
set *runner.privileged: true* instead; with neither, the chart refuses to install.
Each runner's pod first runs *sbxfs doctor*, and does not join unless that passes.
*kubectl logs pool-runner-0 -c doctor* shows what it lacks.

# VALUES

The chart's _values.yaml_ has every value, with its default. An unknown key or a
wrong type is an error, so give a name such as _1_ or _null_ in quotes, or with
*--set-string*.

*policy*
	The text of the runners' policy, as *--set-file policy=*_FILE_ gives it. Check
	it first with *sbxfs check*, and give sources as absolute paths. By default each
	box has a private _/work_ of 1G that lasts until its session is closed, and no
	network. With _network: host_, a job reaches all that its pod can.

*profiles*
	The profiles that runners offer. The hub lets no runner with the join token offer
	another.

*secrets.join*, *secrets.metrics*, *secrets.tls*
	The names of existing Secrets; see *Secrets*.

*hub.names*, *hub.url*, *hub.publicCA*
	*hub.names* adds host names to the chart's certificate, for clients outside the
	cluster. The other two are for a certificate of your own: the URL that runners
	use if it is not for _pool-hub.NAMESPACE.svc_, and whether they trust the image's
	authorities in place of _ca.crt_. Runners always verify the hub.

*hub.service*, *hub.joinLimit*, *hub.artifactQuota*, *hub.extraArgs*
	The Service's *type*, *port* and *annotations*, and options of *sbxfs hub serve*.

*runner.replicas*, *runner.drainSeconds*
	The number of runners (3), and how long their commands may go on once a pod is
	to end (60).

*runner.fuseResource*, *runner.privileged*, *runner.seccompProfile*
	See *WHAT A CONTAINER NEEDS*. The last names a *Localhost* profile.

*runner.apply*, *runner.artifactRoots*, *runner.disable*
	Keys of the runner's config.

*runner.initContainers*, *runner.extraVolumes*, *runner.extraVolumeMounts*, *runner.env*
	For a project's source and for credentials; see *A project's source*.

Both *hub* and *runner* have *storage*, *resources*, *podAnnotations*,
*nodeSelector*, *tolerations* and *affinity*. Kubernetes does not let an upgrade
change *storage*.

## Secrets

The chart makes three Secrets, unless *secrets* names yours:

[[ *Secret*
:[ *Keys*
:[ *Use*
|  pool-join
:  token
:  Runners enrol with it.
|  pool-metrics
:  token
:  It is the bearer token for */metrics*.
|  pool-tls
:  tls.crt, tls.key, ca.crt
:  The hub serves with the first two. Runners and clients trust the third.

The chart's CA and certificate are valid for ten years. Its _pool-tls_ also holds
the CA's key, which no pod gets, and with which it certifies new *hub.names*.

An upgrade reads the Secrets from the cluster and keeps them. *helm template*, and
tools that deploy its output, cannot read them and would make new ones each time,
so give those your own. To replace one of the chart's Secrets, delete it and
upgrade; a later *helm rollback* brings the old one back. Runners that have joined
stay when the join token changes. The hub reads its Secrets when it starts, so after
one of your own has changed, upgrade or delete the hub's pod.

No pod has a service account token. A runner's pod has the join token in
_/secrets_, its config in _/config_, and its own token in _/data/state_. A job sees
none of these, so do not name the first two in the policy. The state directory is
hidden whatever the policy says.

## A project's source

Each runner has its own copy of a source, so an apply changes only that runner's.
This clones one onto the runner's volume, and gives each box a pinned draft of it:

```
policy: |
  mounts:
    /project: {source: /data/project, access: write, protect: [secrets, git]}
  profiles:
    default: {exec: true, pin: true}
runner:
  initContainers:
    - name: source
      image: registry.example.com/sbxfs:0.2.0
      args:
        - sh
        - -ec
        - |
          test ! -d /data/project || exit 0
          rm -rf /data/new
          git clone https://git.example.com/shop.git /data/new
          mv /data/new /data/project
      volumeMounts: [{name: data, mountPath: /data}]
```

# OPERATING THE POOL

Run the hub's commands in its pod, as in *kubectl exec pool-hub-0 -- sbxfs hub
runners*. A box lies on one runner's volume, and never moves. While that runner is
away, requests for the box get *runner_offline*. So clients should give each
command an idempotency key, and repeat it after that error, after
*command_expired*, or if no reply came.

*Upgrading*
	A changed policy, config or image replaces the runners' pods one at a time. The
	hub has one pod, and answers nothing while that is replaced.

*A pod is deleted*
	A runner drains: its commands may finish, and it takes no new ones. A background
	command that does not end keeps it for all of *runner.drainSeconds*. The next pod
	has the same name, volume and boxes.

*A pod is killed*
	Commands that were running on a killed runner get *command_uncertain* from then
	on, and are not run again. Those that were running when the hub died go on, and
	a repeat gets their reply.

*Scaling*
	Change *runner.replicas*. New runners get new boxes only. A runner that is scaled
	away keeps its volume, and its boxes are back when it is. To give them up, run
	*sbxfs hub remove* _POD_ and delete the claim *data-*_POD_.

*A runner's volume is lost*
	Its boxes are gone, and so are its idempotency keys. The hub refuses the new pod,
	whose name is taken, until you run *sbxfs hub remove* _POD_. The reuse keys then
	get new, empty boxes.

*The hub's volume is lost*
	The runners join again by themselves, but clients, revocations and artifacts are
	gone. A client that you add again is a new one to the runners: it has neither the
	old boxes nor the old idempotency keys. So back this volume up. The old boxes stay
	on the runners, where you can read and close them as their owner, with commands such
	as *kubectl exec* _POD_ *-- sbxfs-enter sbxfs sessions -p /policy/policy.yaml*.

*Uninstalling*
	*helm uninstall* leaves the volumes and the chart's Secrets. An install under the
	same name takes them up, with the clients and the boxes. To remove them too:

```
kubectl delete pvc,secret -l app.kubernetes.io/instance=pool
```

# WHAT A CONTAINER NEEDS

A hub mounts nothing and starts no sandbox, so it needs only a volume. Whatever
runs jobs needs these settings, but no capability and no setuid program:

```
spec:
  hostUsers: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
  containers:
    - name: sbxfs
      image: sbxfs
      args: [sbxfs, doctor]
      resources:
        limits: {example.com/fuse: 1}  # your device plugin's name for it
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
        procMount: Unmasked
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}  # on nodes with AppArmor
      volumeMounts:
        - {name: data, mountPath: /data}
```

The same for docker, where podman has *unmask=ALL* for the last option:

```
docker run --cap-drop ALL --device /dev/fuse --volume sbxfs:/data \\
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
    --security-opt systempaths=unconfined sbxfs
```

*/dev/fuse*
	A pod has no field for a device, so the cluster needs a device plugin that
	offers this one as a resource. A *hostPath* volume shows the file, but the
	container's control group refuses to open it unless the container is
	privileged. On the node the device must have mode 666, as it usually does.

*System calls*
	The runtime's default seccomp profile refuses *clone* with namespaces,
	*mount*, *pivot_root*, *setns*, *umount2* and *unshare*. A *Localhost*
	profile that adds those six to the default is enough, and is tighter than
	*Unconfined*. Jobs get the filter of *sbxfs-sandbox*(7) either way.

*An unmasked /proc*
	Each sandbox mounts a _/proc_ of its own, which the kernel refuses in a user
	namespace while mounts cover parts of the container's. Kubernetes allows
	*procMount: Unmasked* only with *hostUsers: false*. That needs containerd 2,
	runc 1.2, and volumes on a file system with id-mapped mounts. The *baseline*
	Pod Security Standard of Kubernetes 1.34 refuses *Unmasked*, so the pod's
	namespace needs the level *privileged*.

*AppArmor*
	The runtimes' default profiles forbid mounts.

*A volume*
	The state directory also works in the container's own layer, but then ends
	with the container. Without *fsGroupChangePolicy: OnRootMismatch*, each start
	of the pod makes every file on the volume writable for the group, and sbxfs
	refuses such a state directory.

*Control groups*
	A container's are read-only, so a profile with a *memory* limit does not
	start. Limit the whole container with *resources.limits*. The *processes*
	limit of an ordinary user needs no control group.

## sbxfs-enter

*sbxfs-enter* _COMMAND_... runs a command in a new user and mount namespace, with
*CAP_SYS_ADMIN* over those alone, so that sbxfs can mount without *fusermount3*.
It makes no namespace for root, where *fusermount3* has the power to mount, or
where none is allowed. It is installed beside the other helpers of sbxfs, and is
on the image's *PATH*.

The capability stays with the command, such as a runner, and with the keeper and
the sidecar of a workspace that it starts. The daemon drops it. Sandboxes, git, and
the programs that carry out requests for files, drafts and attachments never get
it.

In a pod, set *args* and not *command*, which would replace the entry point.
Begin a later command with *sbxfs-enter* too. It then joins the namespaces of
the container's main process:

```
kubectl exec POD -- sbxfs-enter sbxfs doctor
```

The namespace maps only the container's own user and group. Other users' files
seem to be nobody's; through a mount, those that a group or everyone may write
seem to be the user's own. Mounts do not show in other containers.

## Other settings that work

[[ *User*
:[ *Settings*
:[ *When to choose it*
|  1000
:  *privileged: true*, and none of the settings for the device, seccomp or _/proc_
:  There is no device plugin. The container no longer protects the node.
|  1000
:  As above the table, with *allowPrivilegeEscalation: true* and the capabilities *SYS_ADMIN* and *DAC_OVERRIDE*
:  Files must show their true owners. *fusermount3* mounts.
|  0
:  The device, seccomp, and the capabilities *SYS_ADMIN*, *NET_ADMIN*, *NET_BIND_SERVICE*, *SETGID*, *SETPCAP* and *SETUID*
:  The cluster has no user namespaces for pods. The capabilities count on the node.
|  0
:  *privileged: true*
:  Profiles have *memory* limits.

# WHAT WAS TRIED

*scripts/try-cluster* in the source tree starts a one-node cluster of Kubernetes
1.34.3, with the real kubelet, kube-proxy and CoreDNS, containerd 2.1.9 and runc
1.4.1. It ran on Linux 7.3 with version 1 of control groups. The image was built
by buildah 1.28, from a base that debootstrap made of Debian 12. The device
plugin is a small one of the script's own, and volumes are local directories on
ext4.

With the pod above, and with each row of the table, *sbxfs doctor* finds nothing
missing, and a job changes a draft that is then applied. The device, each of the
six calls, *procMount*, the entry point, the volume, *fsGroupChangePolicy* and
each of root's capabilities were taken away in turn, and *doctor* named each.

The chart was installed there with Helm 4.2.0. In *scripts/try-cluster chart_load*,
nine boxes, three on each of three runners, run one keyed command after another.
Each command appends its key to a file in its box, and the client repeats a request
that fails. Meanwhile, in this order:

. _pool-runner-0_ is deleted. It refuses new work, and finishes a command of 12 seconds.
. _pool-runner-1_ is deleted with *--force --grace-period=0*.
. Every process of _pool-runner-2_ gets SIGKILL.
. The hub's pod is deleted, and then its successor gets SIGKILL.
. An upgrade adds a fourth runner, which joins and gets a box. The Secrets and the
  other pods stay as they are.
. An upgrade changes the runners' config, and so replaces their pods.

At the end, every key is sent once more, and the boxes' files are read. One run, on
two processors, gave these counts:

[[ *Commands*
:] *Count*
|  sent
:  842
|  repeated after a failure
:  36
|  acknowledged
:  839
|  left uncertain, all on the runner that got SIGKILL
:  3
|  run twice
:  0
|  acknowledged, but missing from the box's file
:  0
|  answered differently when sent once more
:  0

Every box came back on its own runner. As a control, one command is then repeated
under a new key, and the check finds that it ran twice.

The other cases whose names start with _chart_ try these:

- The commands that Helm prints, and */metrics* with and without its token.
- A job and a file request cannot read the join token, the runner's token or its
  config. A runner that has the join token cannot serve a profile outside *profiles*.
- Scaling down and up, a new install on kept volumes, a new join token, a new name in
  the certificate, and the loss of a runner's volume and of the hub's.
- File requests, a background server, a checkpoint, and a draft that is applied to a
  source that an init container made. The same works with *runner.privileged* and
  existing Secrets.
- A runner whose seccomp profile is too tight does not join, and *doctor* names the call.

Not tried were a second node, the loss of a node, network volumes, a published device
plugin, an ingress, a certificate from a public authority, and Helm 3. Nor were
AppArmor and SELinux, which that kernel lacks, version 2 of control groups, CRI-O,
docker, podman, or Debian's official image as the base.

# SEE ALSO

*sbxfs*(1), *sbxfs-sandbox*(7), *sbxfs-protocol*(7)
