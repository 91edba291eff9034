# sbxfs-kubernetes(7) explains these. Set the image, and runner.fuseResource or runner.privileged.

# Built from deploy/Containerfile.
image:
  repository: localhost/sbxfs
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# The runners' policy, as text: --set-file policy=FILE. See sbxfs-policy(5).
policy: |
  version: 1
  mounts:
    /work: {type: private, size: 1G, access: write}
  profiles:
    default: {exec: true, limits: {disk: 2G, processes: 512}}

# The policy's profiles that runners offer. The join token is good for no others.
profiles: [default]

# Names of existing Secrets. The chart makes and keeps each one that is not named.
secrets:
  join: ""     # with the key "token"
  metrics: ""  # with the key "token"
  tls: ""      # with tls.crt, tls.key and ca.crt

hub:
  # Where runners find the hub, if the certificate is not for its Service.
  url: ""
  # More host names for the certificate that the chart makes.
  names: []
  # Runners trust the image's certificate authorities, and not ca.crt.
  publicCA: false
  service:
    type: ClusterIP
    port: 8470
    annotations: {}
  # How many runners may join, counting those that were scaled away and not removed.
  joinLimit: 32
  # For each client; "" for no limit.
  artifactQuota: 1G
  extraArgs: []
  storage:
    size: 10Gi
    className: ""  # the cluster's default
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

runner:
  replicas: 3
  # The resource under which the cluster's device plugin offers /dev/fuse.
  fuseResource: ""
  # For a cluster without such a plugin. The container then no longer protects the node.
  privileged: false
  # A profile on the nodes that allows clone, mount, pivot_root, setns, umount2 and unshare.
  # Without one, the container is Unconfined.
  seccompProfile: ""
  # How long commands may go on once a pod is to end.
  drainSeconds: 60
  # The keys apply, artifact-roots and disable of a runner's config; see sbxfs-protocol(7).
  apply: false
  artifactRoots: []
  disable: []
  storage:
    size: 20Gi
    className: ""
  # For the runner and all its jobs together.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}
  # For a project's source and credentials. The runner's own volume is named "data".
  env: []
  initContainers: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
