{{- $name := include "sentinel.name" . }}
{{- $usesSQLite := eq .Values.store "sqlite" }}
{{- $hasReplicas := gt (int .Values.replicaCount) 1 }}
{{- if and $usesSQLite $hasReplicas }}{{ fail "replicaCount above 1 requires store: postgres" }}{{ end }}
{{- $requiredVariables := ternary (list) (list "SENTINEL_DATABASE_URL" "SENTINEL_SECRET_KEY" "SENTINEL_ADMIN_TOKEN") $usesSQLite }}
{{- if $hasReplicas }}{{ $requiredVariables = append $requiredVariables "SENTINEL_REDIS_URL" }}{{ end }}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey .Values.config "tls_cert") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "sentinel.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if $usesSQLite }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "sentinel.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sentinel.labels" . | nindent 8 }}
      annotations:
        # Sentinel reloads its policies, but some settings of sentinel.yaml apply only at start-up.
        checksum/config: {{ include "sentinel.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # A Service named sentinel would otherwise define variables such as SENTINEL_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: sentinel
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, -c, /etc/sentinel/sentinel.yaml]
          env:
            # This overrides the image's value, and also applies to commands run with kubectl exec.
            - {name: SENTINEL_DATA_DIR, value: /var/lib/sentinel/data}
            {{- range $requiredVariables }}
            {{- include "sentinel.requiredVariable" (dict "variable" . "secret" $.Values.existingSecret) | nindent 12 }}
            {{- end }}
            {{- range $variable, $value := .Values.env }}
            - {name: {{ quote $variable }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
            {{- end }}
          {{- with .Values.existingSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- range $portName, $port := include "sentinel.ports" . | fromYaml }}
            - {name: {{ $portName }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 3
          readinessProbe:
            # A Redis outage affects every replica, so they stay in rotation and apply their fail modes.
            httpGet: {path: "/readyz?exclude=redis", port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sentinel, readOnly: true}
            - {name: data, mountPath: /var/lib/sentinel}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.envoyFiles }}
            - {name: envoy, mountPath: /etc/sentinel-envoy, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if $usesSQLite }}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.envoyFiles }}
        - {name: envoy, configMap: {name: {{ $name }}-envoy}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
