{{- $self := list . "runner" }}
{{- $runner := .Values.runner }}
{{- $resources := deepCopy ($runner.resources | default dict) }}
{{- if $runner.fuseResource }}
{{- $_ := set $resources "limits" (set ($resources.limits | default dict) $runner.fuseResource 1) }}
{{- else if not $runner.privileged }}
{{- fail "runners need /dev/fuse: set runner.fuseResource to the resource under which a device plugin offers it, or set runner.privileged=true, with which the container no longer protects the node; see sbxfs-kubernetes(7)" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sbxfs.metadata" $self | nindent 2 }}
data:
  runner.yaml: {{ include "sbxfs.runnerConfig" . | quote }}
  policy.yaml: {{ quote .Values.policy }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "sbxfs.metadata" $self | nindent 2 }}
spec:
  replicas: {{ int $runner.replicas }}
  {{- include "sbxfs.statefulSet" $self | nindent 2 }}
  template:
    metadata:
      labels: {{- include "sbxfs.selector" $self | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: runner
        checksum/config: {{ print (include "sbxfs.runnerConfig" .) .Values.policy | sha256sum | quote }}
        checksum/ca: {{ include "sbxfs.checksum" (list . "tls" "ca.crt") }}
        {{- with $runner.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "sbxfs.pod" $self | nindent 6 }}
      {{- if not $runner.privileged }}
      hostUsers: false
      {{- end }}
      # After the drain, the runner stops its workspace.
      terminationGracePeriodSeconds: {{ add $runner.drainSeconds 15 }}
      containers:
        - name: runner
          {{- include "sbxfs.container" . | nindent 10 }}
          args: [sbxfs, runner, --config=/config/runner.yaml]
          env: {{ toJson $runner.env }}
          startupProbe:
            exec: &live {command: [sbxfs, runner, --config=/config/runner.yaml, --check=live]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe: {exec: *live, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe:
            exec: {command: [sbxfs, runner, --config=/config/runner.yaml, --check=ready]}
            periodSeconds: 5
            timeoutSeconds: 10
          resources: &resources {{ toJson $resources }}
          securityContext: &security
            readOnlyRootFilesystem: true
            {{- if $runner.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            procMount: Unmasked
            appArmorProfile: {type: Unconfined}
            {{- with $runner.seccompProfile }}
            seccompProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- else }}
            seccompProfile: {type: Unconfined}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: config, mountPath: /config/runner.yaml, subPath: runner.yaml, readOnly: true}
            # A workspace is known by its policy's real path, which only subPath keeps the same.
            - {name: config, mountPath: /policy/policy.yaml, subPath: policy.yaml, readOnly: true}
            {{- range $runner.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      initContainers:
        # A runner that can start no sandbox must not join, or boxes would be placed on it.
        - name: doctor
          {{- include "sbxfs.container" . | nindent 10 }}
          args: [sbxfs, doctor]
          resources: *resources
          securityContext: *security
          volumeMounts:
            - {name: data, mountPath: /data}
        {{- range $runner.initContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}-runner}
        - name: secrets
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: {{ include "sbxfs.secretName" (list . "join") | quote }}
                  items: [{key: token, path: join-token}]
              {{- if not .Values.hub.publicCA }}
              - secret:
                  name: {{ include "sbxfs.secretName" (list . "tls") | quote }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- end }}
        {{- range $runner.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
