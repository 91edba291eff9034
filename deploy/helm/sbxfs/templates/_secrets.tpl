{{- /* Takes (list $ KIND), with a key of .Values.secrets. */}}
{{- define "sbxfs.secretName" -}}
{{- get (first .).Values.secrets (last .) | default (printf "%s-%s" (first .).Release.Name (last .)) }}
{{- end }}

{{- /*
Takes the same, and gives the Secret's data as JSON: what the cluster has, completed if the Secret
is the chart's own. The result is remembered, because the pods' checksums must see the same random
values as the Secret.
*/}}
{{- define "sbxfs.secretData" -}}
{{- $root := first . }}
{{- $kind := last . }}
{{- $memo := printf "data of %s" $kind }}
{{- if not (hasKey $root.Values $memo) }}
  {{- $data := (lookup "v1" "Secret" $root.Release.Namespace (include "sbxfs.secretName" .)).data | default dict }}
  {{- if not (get $root.Values.secrets $kind) }}
    {{- if eq $kind "tls" }}
      {{- include "sbxfs.certify" (list $root $data) }}
    {{- else if not $data.token }}
      {{- $_ := set $data "token" (randAlphaNum 48 | b64enc) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $root.Values $memo $data }}
{{- end }}
{{- get $root.Values $memo | toJson }}
{{- end }}

{{- /* Takes (list $ DATA). Other names get a new certificate from the CA that clients trust already. */}}
{{- define "sbxfs.certify" -}}
{{- $root := first . }}
{{- $data := last . }}
{{- $hub := printf "%s-hub" $root.Release.Name }}
{{- $local := printf "%s.%s" $hub $root.Release.Namespace }}
{{- $names := concat (list $hub $local (print $local ".svc") (print $local ".svc.cluster.local") "localhost") $root.Values.hub.names }}
{{- if not (get $data "ca.key") }}
  {{- $ca := genCA "sbxfs CA" 3650 }}
  {{- $_ := set $data "ca.crt" (b64enc $ca.Cert) }}
  {{- $_ = set $data "ca.key" (b64enc $ca.Key) }}
  {{- $_ = unset $data "names" }}
{{- end }}
{{- if ne (get $data "names" | b64dec) (join " " $names) }}
  {{- $ca := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- $certificate := genSignedCert $hub (list "127.0.0.1") $names 3650 $ca }}
  {{- $_ := set $data "tls.crt" (b64enc $certificate.Cert) }}
  {{- $_ = set $data "tls.key" (b64enc $certificate.Key) }}
  {{- $_ = set $data "names" (join " " $names | b64enc) }}
{{- end }}
{{- end }}

{{- /* Takes (list $ KIND KEY). As an annotation, it restarts a pod when that value has changed. */}}
{{- define "sbxfs.checksum" -}}
{{- get (include "sbxfs.secretData" (initial .) | fromJson) (last .) | sha256sum | quote }}
{{- end }}
