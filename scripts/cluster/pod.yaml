# The least that runs sandboxes. The cases change one thing at a time.
apiVersion: v1
kind: Pod
metadata:
  name: least
spec:
  hostUsers: false
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 10
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
  containers:
    - name: sbxfs
      image: localhost/sbxfs:trial
      imagePullPolicy: Never
      args: [sleep, infinity]
      resources:
        limits: {sbxfs.example/fuse: 1}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        procMount: Unmasked
        readOnlyRootFilesystem: true
        seccompProfile: {type: Unconfined}
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - {name: data, emptyDir: {}}
