# The chart's values for a project, as in sbxfs-kubernetes(7). The cluster has nothing to clone.
policy: |
  mounts:
    /project: {source: /data/project, access: write, protect: [secrets, git]}
  profiles:
    default: {exec: true, pin: true}
runner:
  replicas: 1
  apply: true
  initContainers:
    - name: source
      image: localhost/sbxfs:trial
      args:
        - sh
        - -ec
        - |
          test ! -d /data/project || exit 0
          git init /data/project
          git -C /data/project -c user.name=Owner -c user.email=owner@example.invalid commit --allow-empty -m start
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: data, mountPath: /data}
