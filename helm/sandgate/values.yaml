# docs/deployment.md is the guide. values.schema.json refuses any key that is not here.

image:
  # The service's image, built from service_image/Dockerfile. Required.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets in the release's namespace. They are copied to a namespace that the chart creates.
imagePullSecrets: []

# The contents of sandgate.yaml: mcpServers, policy, keys, limits, sandbox.warm and so on.
# It is stored in a ConfigMap, so write secrets as ${NAME} and supply them by `env` or `envFrom`.
config: {}
env: []
envFrom: []
volumes: []
volumeMounts: []

# The first key. Further keys and OIDC go in `config`.
token:
  enabled: true
  # By default a token is generated at install, and kept on upgrade.
  existingSecret: ""
  secretKey: token
  tenant: default
  roles: [run, approve, audit]

# A Secret with a postgresql:// URL. Without one the journal is SQLite, on the volume below.
database:
  existingSecret: ""
  secretKey: url
persistence:
  existingClaim: ""
  storageClass: ""
  # Leave room above the journal's `retention.size_mb`, which is 10 GiB by default.
  size: 16Gi
  # Leave the claim, and with it the journal, in place on uninstall.
  keep: true

# A kubernetes.io/tls Secret for both ports.
tls:
  existingSecret: ""
  # Require client certificates that the Secret's ca.crt signed. Probes and metrics need none.
  requireClientCertificate: false

# More than one needs `database`.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Percent of resources.requests.cpu.
  targetCPUUtilization: 70
# Applies when there can be more than one replica.
disruptionBudget:
  enabled: true
  maxUnavailable: 1
# How long a stopping replica waits for its runs to end.
shutdownSeconds: 25

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  annotations: {}

# The runner pods.
sandbox:
  image:
    # By default, image.repository followed by "-runner".
    repository: ""
    # By default, the service's tag.
    tag: ""
    pullPolicy: IfNotPresent
  namespace:
    # By default, RELEASE_NAMESPACE-RELEASE-sandboxes.
    name: ""
    # The chart's own namespace enforces the `restricted` Pod Security Standard. Label yours alike.
    create: true
  # A RuntimeClass, such as one for gVisor or Kata Containers.
  runtimeClassName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # What the scheduler reserves for each pod. The memory limit follows from config.limits.
  cpuRequest: 50m
  memoryRequestMb: 128
  # By default a pod may use whatever CPU its node has free, for config.limits.cpu_seconds.
  cpuLimit: ""
  # How long a pod may take to be placed, to pull its image and to start.
  startSeconds: 180
  # The age at which the node ends a pod. No session lasts longer.
  deadlineSeconds: 86400

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the service. By default, every pod that is not a runner.
  from: []

# These two need the Prometheus Operator's custom resources.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # With `tls`: how Prometheus checks the service. By default, with the Secret's ca.crt.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/monitoring.md is. Each alert links to its entry there.
  runbookUrl: ""
# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
