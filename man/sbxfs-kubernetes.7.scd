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
Neither the daemon nor a job keeps that capability. It makes no namespace for
root, where *fusermount3* has the power to mount, or where none is allowed. It
is installed beside the other helpers of sbxfs, and is on the image's *PATH*.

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

Not tried were AppArmor and SELinux, which that kernel lacks, version 2 of
control groups, CRI-O, docker, podman, and Debian's official image as the base.

# SEE ALSO

*sbxfs*(1), *sbxfs-sandbox*(7), *sbxfs-protocol*(7)
