apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
clusterDNS: [10.90.0.1]
clusterDomain: cluster.local
resolvConf: ""
tlsCertFile: /run/cluster/certificate
tlsPrivateKeyFile: /run/cluster/key
volumePluginDir: /run/cluster/volume-plugins
# Nothing but the cluster is in its network.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# It fails rather than change a setting of the kernel.
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
# A full disk is no reason to evict pods, or to delete images that cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
nodeStatusUpdateFrequency: 2s
