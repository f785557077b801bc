{{- define "sentinel.name" -}}
{{- ternary .Release.Name (printf "%s-sentinel" .Release.Name) (contains "sentinel" .Release.Name) | trunc 57 | trimSuffix "-" -}}
{{- end -}}

{{- define "sentinel.selectorLabels" -}}
app.kubernetes.io/name: sentinel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sentinel.labels" -}}
{{ include "sentinel.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* Renders a mapping of file names to text or YAML values as a ConfigMap's data. */}}
{{- define "sentinel.files" -}}
{{- $data := dict -}}
{{- range $name, $content := . -}}
{{- $encoded := ternary (toJson $content) (toYaml $content) (hasSuffix ".json" $name) -}}
{{- $_ := set $data $name (ternary $content $encoded (kindIs "string" $content)) -}}
{{- end -}}
{{- toYaml $data -}}
{{- end -}}

{{/* Renders sentinel.yaml: the config value, with the settings that the pod's ports and volumes determine. */}}
{{- define "sentinel.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- range $key := list "host" "port" "metrics_listen" "data_dir" -}}
{{- if hasKey $config $key }}{{ fail (printf "config.%s is set by the chart; remove it" $key) }}{{ end -}}
{{- end -}}
{{- $config = merge $config (dict "host" "0.0.0.0" "port" .Values.service.port) -}}
{{- $_ := set $config "metrics_listen" (printf "0.0.0.0:%d" (int .Values.metrics.port)) -}}
{{- if .Values.policy }}{{ $_ := set $config "policy" "policy.yaml" }}{{ end -}}
{{- if $config.proxy }}{{ $_ := merge $config.proxy (dict "listen" "0.0.0.0:8080") }}{{ end -}}
{{- if or $config.envoy .Values.envoyFiles -}}
{{- $_ := set $config "envoy" (merge ($config.envoy | default dict) (dict "listen" "0.0.0.0:8081" "config_directory" "/etc/sentinel-envoy")) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Renders the ports that the Service exposes, as a mapping of names to numbers. */}}
{{- define "sentinel.ports" -}}
{{- $config := include "sentinel.config" . | fromYaml -}}
http: {{ int .Values.service.port }}
{{- with $config.proxy }}
proxy: {{ splitList ":" .listen | last }}
{{- end }}
{{- with $config.envoy }}
grpc: {{ splitList ":" .listen | last }}
{{- end }}
{{- end -}}

{{/* Renders an environment variable that existingSecret must define. The pod does not start without it. */}}
{{- define "sentinel.requiredVariable" -}}
- name: {{ .variable }}
  valueFrom: {secretKeyRef: {name: {{ required (printf "existingSecret must name a Secret that has %s" .variable) .secret | quote }}, key: {{ .variable }}}}
{{- end -}}
