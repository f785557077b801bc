apiVersion: v1
kind: Service
metadata:
  name: {{ include "sentinel.name" . }}
  labels: {{- include "sentinel.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "sentinel.selectorLabels" . | nindent 4 }}
  ports:
    {{- range $portName, $port := include "sentinel.ports" . | fromYaml }}
    - {name: {{ $portName }}, port: {{ $port }}, targetPort: {{ $portName }}}
    {{- end }}
