# Readers behind one TLS port, beside brokers that want SASL, with an archive in S3.
image: registry.example.com/hedgerow:latest

settings:
  reader.bootstrap.servers: kafka-bootstrap.kafka.svc:9093
  reader.broker.security.protocol: SASL_SSL
  reader.broker.ssl.truststore.location: { secret: kafka-ca, file: ca.crt }
  reader.archive.topics: [orders, 'logs\..*']
  reader.index.connection.string: jdbc:postgresql://index.example.com:5432/hedgerow
  reader.index.username: hedgerow
  reader.index.password: { secret: index-login, key: password }
  inkless.storage.s3.bucket.name: kafka-archive
  inkless.storage.s3.region: eu-west-1

listener:
  protocol: SASL_SSL
  host: kafka.example.com
  brokerHost: b{id}.kafka.example.com
  tlsSecret: hedgerow-tls

service:
  type: LoadBalancer
  loadBalancerSourceRanges: [10.0.0.0/8]

reader:
  autoscaling: { enabled: true }
  settings:
    # Only for reading the broker's quotas. Clients log in as themselves.
    reader.quota.sasl.mechanism: SCRAM-SHA-512
    reader.quota.sasl.jaas.config: { secret: quota-login, key: sasl.jaas.config }

archiver:
  settings:
    reader.archive.sasl.mechanism: SCRAM-SHA-512
    reader.archive.sasl.jaas.config: { secret: archiver-login, key: sasl.jaas.config }
