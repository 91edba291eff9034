{{- $self := list . "hub" }}
{{- $hub := .Values.hub }}
{{- if and $hub.publicCA (not .Values.secrets.tls) }}
{{- fail "hub.publicCA needs secrets.tls, with a certificate from such an authority" }}
{{- end }}
{{- if gt (int .Values.runner.replicas) (int $hub.joinLimit) }}
{{- fail "runner.replicas is more than hub.joinLimit; raise that too" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sbxfs.metadata" $self | nindent 2 }}
  annotations: {{ toJson $hub.service.annotations }}
spec:
  type: {{ $hub.service.type }}
  selector: {{- include "sbxfs.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: {{ int $hub.service.port }}, targetPort: https}
---
# Unlike a Deployment, this starts no pod until the one before has ended.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "sbxfs.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  {{- include "sbxfs.statefulSet" $self | nindent 2 }}
  template:
    metadata:
      labels: {{- include "sbxfs.selector" $self | nindent 8 }}
      annotations:
        checksum/join: {{ include "sbxfs.checksum" (list . "join" "token") }}
        checksum/metrics: {{ include "sbxfs.checksum" (list . "metrics" "token") }}
        checksum/certificate: {{ include "sbxfs.checksum" (list . "tls" "tls.crt") }}
        {{- with $hub.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "sbxfs.pod" $self | nindent 6 }}
      containers:
        - name: hub
          {{- include "sbxfs.container" . | nindent 10 }}
          args:
            - sbxfs
            - hub
            - serve
            - --listen=0.0.0.0:8470
            - --cert=/secrets/tls.crt
            - --key=/secrets/tls.key
            - --metrics-token-file=/secrets/metrics-token
            - --join-token-file=/secrets/join-token
            - --join-prefix={{ .Release.Name }}-runner-
            - --join-limit={{ int $hub.joinLimit }}
            {{- range .Values.profiles }}
            - {{ print "--join-profile=" . | quote }}
            {{- end }}
            {{- with $hub.artifactQuota }}
            - {{ print "--artifact-quota=" . | quote }}
            {{- end }}
            {{- range $hub.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8470}
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe: {httpGet: *health, periodSeconds: 5, timeoutSeconds: 10}
          livenessProbe: {httpGet: *health, periodSeconds: 20, timeoutSeconds: 10}
          resources: {{ toJson $hub.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: {{ include "sbxfs.secretName" (list . "tls") | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- range list "join" "metrics" }}
              - secret:
                  name: {{ include "sbxfs.secretName" (list $ .) | quote }}
                  items: [{key: token, path: {{ . }}-token}]
              {{- end }}
