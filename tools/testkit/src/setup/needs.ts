import { installFranzGo } from '../clients/franz-go.js';
import { installNssWrapper } from '../clients/host-names.js';
import { installJavaClient } from '../clients/java.js';
import { installKafkaPython } from '../clients/kafka-python.js';
import { installKcat } from '../clients/kcat.js';
import { installHaproxy } from '../services/haproxy.js';
import { kafkaJars } from '../services/java.js';
import { installHelm } from '../services/kubernetes.js';
import { usesContainers } from '../services/launcher.js';
import { installAzurite, installFakeGcs, installMinio } from '../services/object-stores.js';
import { installPgBouncer } from '../services/pgbouncer.js';
import { installPlatformatic } from '../services/platformatic.js';
import { installPostgres } from '../services/postgres.js';
import { installPrometheus, installPromtool } from '../services/prometheus.js';
import { installRedis } from '../services/redis.js';
import { installRelease } from '../services/release.js';
import { installSeaweed } from '../services/seaweed.js';

type Installer = () => Promise<unknown>;

const unlessContainers =
  (install: Installer): Installer =>
  async () =>
    (await usesContainers()) || install();

/** What a suite can ask for, and how each is installed. */
export const INSTALLERS = {
  minio: unlessContainers(installMinio),
  seaweed: unlessContainers(installSeaweed),
  azurite: unlessContainers(installAzurite),
  'fake-gcs': unlessContainers(installFakeGcs),
  postgres: installPostgres,
  pgbouncer: installPgBouncer,
  redis: () => installRedis('redis'),
  valkey: () => installRedis('valkey'),
  prometheus: installPrometheus,
  promtool: installPromtool,
  haproxy: installHaproxy,
  helm: installHelm,
  'nss-wrapper': installNssWrapper,
  release: installRelease,
  kafka: kafkaJars,
  kafkajs: async () => {},
  kcat: installKcat,
  java: installJavaClient,
  'franz-go': installFranzGo,
  'kafka-python': installKafkaPython,
  platformatic: installPlatformatic,
} satisfies Record<string, Installer>;

export type Need = keyof typeof INSTALLERS;
