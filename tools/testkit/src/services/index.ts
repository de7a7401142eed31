export { type Certificates, createCertificates, type Identity } from './certificates.js';
export { Child, type Command, type Outcome, run } from './child.js';
export { describeWith } from './describe-with.js';
export { eventually } from './eventually.js';
export { type Haproxy, type HaproxyBackend, startHaproxy } from './haproxy.js';
export {
  type Hedgerow,
  type HedgerowOptions,
  type LogLine,
  runHedgerow,
  startHedgerow,
} from './hedgerow.js';
export { KAFKA_MAJOR, KAFKA_VERSION, kafkaJars, runKafkaTool } from './java.js';
export { jmxFlags, type KafkaBroker, type KafkaCluster, type KafkaOptions, startKafka } from './kafka.js';
export type { Acl, KafkaSecurity, SaslMechanism } from './kafka-security.js';
export { helm, type KubernetesApi, startKubernetesApi } from './kubernetes.js';
export type { Service } from './launcher.js';
export {
  type Azurite,
  type Minio,
  type ObjectStoreService,
  startAzurite,
  startFakeGcs,
  startMinio,
  startSeaweed,
} from './object-stores.js';
export { repoRoot, tempDir } from './paths.js';
export { type PgBouncer, startPgBouncer } from './pgbouncer.js';
export { installPlatformatic } from './platformatic.js';
export { freePort, freePortBlock } from './ports.js';
export { type Database, type Postgres, type PostgresReplica, startPostgres } from './postgres.js';
export { type Prometheus, promtool, startPrometheus } from './prometheus.js';
export { type Metrics, parseMetrics } from './prometheus-text.js';
export { type Properties, writeProperties } from './properties.js';
export { type RedisCluster, type RedisServer, startRedis, startRedisCluster } from './redis.js';
export { installRelease, RELEASE } from './release.js';
export { type Usage, usageOf } from './usage.js';
export { startZooKeeperKafka, type ZooKeeperKafka } from './zookeeper-kafka.js';
