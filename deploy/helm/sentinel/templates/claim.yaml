{{- if and (eq .Values.store "sqlite") (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "sentinel.name" . }}
  labels: {{- include "sentinel.labels" . | nindent 4 }}
  # The volume holds the audit log and its key, so `helm uninstall` does not delete it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote .Values.persistence.size }}}}
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
