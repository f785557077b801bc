{{- $files := merge (dict "sentinel.yaml" (include "sentinel.config" .)) .Values.files }}
{{- with .Values.policy }}{{ $_ := set $files "policy.yaml" . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sentinel.name" . }}
  labels: {{- include "sentinel.labels" . | nindent 4 }}
data: {{- include "sentinel.files" $files | nindent 2 }}
{{- if .Values.envoyFiles }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sentinel.name" . }}-envoy
  labels: {{- include "sentinel.labels" . | nindent 4 }}
data: {{- include "sentinel.files" .Values.envoyFiles | nindent 2 }}
{{- end }}
