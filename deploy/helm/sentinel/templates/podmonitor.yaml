{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sentinel.name" . }}
  labels: {{- include "sentinel.labels" . | nindent 4 }}
spec:
  # The rules in deploy/alerts.yaml select the job "sentinel".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "sentinel.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints: [{port: metrics}]
{{- end }}
