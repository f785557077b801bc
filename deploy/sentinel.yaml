# The settings of the replicas in compose.yaml. Secrets and the stores' URLs are in their environment.
servers:
  - {name: tools, url: "${TOOLS_URL}"}
metrics_listen: 0.0.0.0:9090
log_format: json
