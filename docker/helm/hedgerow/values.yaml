# Required. No image is published: build docker/Dockerfile and push it to a registry of yours.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Keys of docs/configuration.md, for the readers and the archiver alike. They must name the brokers, an index in
# PostgreSQL and a bucket. A value is text, a number, a list, or a reference to a Secret that exists already:
#   reader.index.password: { secret: index-login, key: password }        # what the entry holds
#   reader.broker.ssl.truststore.location: { secret: ca, file: ca.crt }  # the path where the entry is mounted
settings: {}

listener:
  # PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
  protocol: PLAINTEXT
  port: 9192
  # The name that clients reach the Service by. Default: its name inside the cluster.
  host: ""
  # Such as b{id}.kafka.example.com: with TLS, all brokers then share one port. Without it the Service has 33.
  brokerHost: ""
  # A Secret of type kubernetes.io/tls, whose certificate covers both names.
  tlsSecret: ""

service:
  type: ClusterIP
  annotations: {}
  loadBalancerSourceRanges: []

serviceAccount:
  create: true
  # Default: the release's name.
  name: ""
  # For a cloud identity that may use the bucket.
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }

reader:
  # Unused while autoscaling is on.
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # Of `cpu`. A reader does most of its work on one thread, so keep the product below one core.
    cpuPercent: 60
  maxUnavailable: 1
  # How long a reader that is told to stop serves on. The load balancer must have dropped it by then.
  shutdownDelaySeconds: 10
  shutdownGraceSeconds: 10
  # Added to `settings`. A Secret that only these name is not mounted in the archiver.
  settings: {}
  cpu: "1"
  # Becomes reader.memory.max.bytes. The container gets 256 MiB more.
  memoryMiB: 512
  env: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

archiver:
  # It runs if the settings have reader.archive.topics. Turn it off where another release archives them.
  enabled: true
  shutdownGraceSeconds: 10
  # Added to `settings`. Its Kafka login belongs here, out of the readers' reach.
  settings: {}
  cpu: 250m
  memoryMiB: 512
  env: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

monitoring:
  # These two need the Prometheus Operator. The rules cover every release, so turn them on in one.
  podMonitor: false
  rules: false
  # Labels by which your Prometheus selects them.
  labels: {}
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
