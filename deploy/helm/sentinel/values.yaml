# Build the image from deploy/Dockerfile, and push it to your registry.
image:
  repository: sentinel
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one replica requires store: postgres.
replicaCount: 1

# sqlite keeps the store on a persistent volume. postgres reads SENTINEL_DATABASE_URL,
# SENTINEL_SECRET_KEY and SENTINEL_ADMIN_TOKEN from existingSecret.
store: sqlite
persistence:
  size: 10Gi
  storageClass: ""
  existingClaim: ""

# A Secret whose keys become environment variables. With more than one replica, it must also have SENTINEL_REDIS_URL.
existingSecret: ""
# Environment variables that are not secret, by name.
env: {}

# The contents of sentinel.yaml. The chart sets host, port, metrics_listen and data_dir.
config:
  log_format: json
# The tool policy, as a mapping or as the text of a file (--set-file policy=policy.yaml).
policy: ~
# Further files beside sentinel.yaml, by name, such as those of tenant_policies.
files: {}
# Rate limit files for Envoy, by name. The chart sets config.envoy.config_directory to their directory.
envoyFiles: {}

service:
  type: ClusterIP
  port: 8765
  annotations: {}

# Metrics need no credential, so only the pods expose this port.
metrics:
  port: 9090
  podMonitor: false

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# Covers the shutdown delay and calls in flight, with the default timeouts.
terminationGracePeriodSeconds: 90
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraVolumes: []
extraVolumeMounts: []
