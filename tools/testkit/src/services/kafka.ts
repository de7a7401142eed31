import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import kafkajs, { type Admin } from 'kafkajs';
import { eventually } from './eventually.js';
import { javaCommand, KAFKA_VERSION, QUICK_JVM, runKafkaTool } from './java.js';
import {
  type Acl,
  aclEntry,
  type KafkaSecurity,
  protocolOf,
  scramArguments,
  securityProperties,
} from './kafka-security.js';
import { type LaunchOptions, launch, type Service } from './launcher.js';
import { tempDir } from './paths.js';
import { acceptsConnections, freePort, LOOPBACK } from './ports.js';
import { type Properties, writeProperties } from './properties.js';

export type KafkaOptions = Readonly<{
  /** The first is also the controller. Default: `[1]`. */
  nodeIds?: readonly number[];
  properties?: Properties;
  security?: KafkaSecurity;
  /** Needed for `bytesOut`. */
  jmx?: boolean;
  /** Replaces the flags that favour a quick start, as a benchmark should. */
  jvmFlags?: readonly string[];
}> &
  LaunchOptions;

export interface KafkaBroker extends Service {
  readonly nodeId: number;
  readonly port: number;
  /** The clients' listener, as `host:port`. */
  readonly address: string;
  /** A listener without TLS, SASL or limits on what it may do. Without `security` it is `address`. */
  readonly adminAddress: string;
  /** Its `server.properties`. */
  readonly file: string;
  readonly logDir: string;
  /** Bytes of records that it has sent to consumers since it started. */
  bytesOut(): Promise<number>;
}

export type TopicOptions = Readonly<{
  partitions?: number;
  /** For each partition its node ids, the leader first. Replaces `partitions`. */
  replicas?: readonly number[][];
  config?: Readonly<Record<string, string | number>>;
}>;

export interface KafkaCluster {
  readonly clusterId: string;
  readonly brokers: readonly KafkaBroker[];
  /** The first broker's `address`. */
  readonly bootstrap: string;
  /** Default: the first. */
  broker(nodeId?: number): KafkaBroker;
  /** The cluster must have been started with `local: true`, or with options that imply it. */
  addBroker(nodeId: number): Promise<KafkaBroker>;
  /** Lends a superuser's admin client. */
  admin<T>(use: (admin: Admin) => Promise<T>): Promise<T>;
  /** Resolves once every partition's leader answers. */
  createTopic(topic: string, options?: TopicOptions): Promise<void>;
  /** Resolves once the change shows on the broker that is asked. */
  addAcls(...acls: Acl[]): Promise<void>;
  removeAcls(...acls: Acl[]): Promise<void>;
  /** Ends every broker at once, without the wait for an orderly shutdown. */
  stop(): Promise<void>;
}

const QUICK_AND_SMALL: Properties = {
  'offsets.topic.num.partitions': 1,
  'offsets.topic.replication.factor': 1,
  'transaction.state.log.num.partitions': 1,
  'transaction.state.log.replication.factor': 1,
  'transaction.state.log.min.isr': 1,
  'share.coordinator.state.topic.num.partitions': 1,
  'share.coordinator.state.topic.replication.factor': 1,
  'share.coordinator.state.topic.min.isr': 1,
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 1000,
  'group.consumer.min.heartbeat.interval.ms': 500,
  'group.consumer.heartbeat.interval.ms': 500,
  'log.cleaner.dedupe.buffer.size': 8 << 20,
  'log.index.size.max.bytes': 1 << 20,
  'broker.heartbeat.interval.ms': 500,
};

export async function withAdmin<T>(
  brokers: string[],
  use: (admin: Admin) => Promise<T>,
  retries = 5,
): Promise<T> {
  const admin = new kafkajs.Kafka({
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry: { retries },
  }).admin({ retry: { retries } });
  try {
    await admin.connect();
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

export function jmxFlags(port: number): string[] {
  const settings = [
    `host=${LOOPBACK}`,
    `port=${port}`,
    `rmi.port=${port}`,
    'authenticate=false',
    'ssl=false',
  ];
  return [
    `-Djava.rmi.server.hostname=${LOOPBACK}`,
    ...settings.map((setting) => `-Dcom.sun.management.jmxremote.${setting}`),
  ];
}

async function readBytesOut(jmxPort: number): Promise<number> {
  const table = await runKafkaTool(
    'org.apache.kafka.tools.JmxTool',
    `--jmx-url=service:jmx:rmi:///jndi/rmi://${LOOPBACK}:${jmxPort}/jmxrmi`,
    '--object-name=kafka.server:type=BrokerTopicMetrics,name=BytesOutPerSec',
    '--attributes=Count',
    '--one-time=true',
  );
  return Number(table.trim().split(',').at(-1));
}

type Quorum = Readonly<{ clusterId: string; controllerId: number; controllerPort: number }>;

async function startBroker(nodeId: number, quorum: Quorum, options: KafkaOptions): Promise<KafkaBroker> {
  const { security = {}, jmx, jvmFlags = QUICK_JVM } = options;
  const { clusterId, controllerId, controllerPort } = quorum;
  const protocol = protocolOf(security);
  const [port, sparePort, jmxPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const address = `${LOOPBACK}:${port}`;
  const hasAdminListener = protocol !== 'PLAINTEXT';
  const adminAddress = hasAdminListener ? `${LOOPBACK}:${sparePort}` : address;
  const advertised = `${protocol}://${address}${hasAdminListener ? `,ADMIN://${adminAddress}` : ''}`;
  const controller = `${LOOPBACK}:${controllerPort}`;
  const directory = tempDir(`kafka-${nodeId}`);
  const file = join(directory, 'server.properties');
  const logDir = join(directory, 'logs');
  const listeners = nodeId === controllerId ? `${advertised},CONTROLLER://${controller}` : advertised;
  const properties = {
    'node.id': nodeId,
    'process.roles': nodeId === controllerId ? 'broker,controller' : 'broker',
    'controller.quorum.voters': `${controllerId}@${controller}`,
    'controller.listener.names': 'CONTROLLER',
    listeners,
    'advertised.listeners': advertised,
    'listener.security.protocol.map': `${protocol}:${protocol},ADMIN:PLAINTEXT,CONTROLLER:PLAINTEXT`,
    'inter.broker.listener.name': hasAdminListener ? 'ADMIN' : protocol,
    ...QUICK_AND_SMALL,
    ...securityProperties(security),
    ...options.properties,
  };
  writeProperties(file, { 'log.dirs': logDir, ...properties });

  const fitsContainer = !(options.local || options.security || options.nodeIds || options.jvmFlags || jmx);
  const variables = Object.entries({ ...properties, listeners: listeners.replace(address, `:${port}`) })
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => [`KAFKA_${key.toUpperCase().replaceAll('.', '_')}`, String(value)]);
  const service = await launch({
    port,
    container: fitsContainer && {
      image: `apache/kafka:${KAFKA_VERSION}`,
      args: ['/etc/kafka/docker/run'],
      env: { CLUSTER_ID: clusterId, ...Object.fromEntries(variables) },
    },
    local: async () => {
      const format = ['format', `--cluster-id=${clusterId}`, `--config=${file}`, ...scramArguments(security)];
      await runKafkaTool('kafka.tools.StorageTool', ...format);
      return javaCommand('kafka.Kafka', [file], [...jvmFlags, ...(jmx ? jmxFlags(jmxPort) : [])]);
    },
    isReady: async () =>
      (await acceptsConnections(port)) &&
      (await withAdmin([adminAddress], (admin) => admin.describeCluster(), 0)).brokers.some(
        (broker) => broker.nodeId === nodeId,
      ),
  });
  return Object.assign(service, {
    nodeId,
    port,
    address,
    adminAddress,
    file,
    logDir,
    bytesOut: () => readBytesOut(jmxPort),
  });
}

/** Apache Kafka in KRaft mode. */
export async function startKafka(options: KafkaOptions = {}): Promise<KafkaCluster> {
  const [controllerId = 1, ...otherIds] = options.nodeIds ?? [];
  const quorum = {
    clusterId: randomBytes(16).toString('base64url').replace(/^-/, 'A'),
    controllerId,
    controllerPort: await freePort(),
  };
  const brokers = await Promise.all(
    [controllerId, ...otherIds].map((id) => startBroker(id, quorum, options)),
  );

  const admin = <T>(use: (admin: Admin) => Promise<T>): Promise<T> =>
    withAdmin(
      brokers.map(({ adminAddress }) => adminAddress),
      use,
    );

  // Has the group coordinator load now, so that the first consumer meets no errors on the way.
  await eventually(() => admin((client) => client.fetchOffsets({ groupId: 'warm-up' })), 60_000);

  function broker(nodeId: number = controllerId): KafkaBroker {
    const found = brokers.find((candidate) => candidate.nodeId === nodeId);
    if (!found) throw new Error(`The cluster has no broker ${nodeId}.`);
    return found;
  }

  async function untilAcls(client: Admin, acls: Acl[], present: boolean): Promise<void> {
    for (const acl of acls) {
      await eventually(
        async () => (await client.describeAcls(aclEntry(acl))).resources.length > 0 === present,
      );
    }
  }

  return {
    clusterId: quorum.clusterId,
    brokers,
    bootstrap: broker().address,
    broker,
    admin,
    async addBroker(nodeId) {
      const added = await startBroker(nodeId, quorum, { ...options, local: true });
      brokers.push(added);
      return added;
    },
    async createTopic(topic, { partitions = 1, replicas, config = {} } = {}) {
      const layout = replicas
        ? { replicaAssignment: replicas.map((nodeIds, partition) => ({ partition, replicas: nodeIds })) }
        : { numPartitions: partitions };
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
      await admin((client) =>
        client.createTopics({
          topics: [{ topic, ...layout, configEntries }],
          waitForLeaders: false,
          timeout: 30_000,
        }),
      );
      await eventually(() => admin((client) => client.fetchTopicOffsets(topic)));
    },
    addAcls: (...acls) =>
      admin(async (client) => {
        await client.createAcls({ acl: acls.map(aclEntry) });
        await untilAcls(client, acls, true);
      }),
    removeAcls: (...acls) =>
      admin(async (client) => {
        await client.deleteAcls({ filters: acls.map(aclEntry) });
        await untilAcls(client, acls, false);
      }),
    stop: async () => void (await Promise.all(brokers.map((each) => each.kill()))),
  };
}
