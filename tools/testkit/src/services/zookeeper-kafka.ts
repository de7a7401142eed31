import { join } from 'node:path';
import { javaCommand } from './java.js';
import { withAdmin } from './kafka.js';
import { launch } from './launcher.js';
import { tempDir } from './paths.js';
import { acceptsConnections, freePort, LOOPBACK } from './ports.js';
import { type Properties, writeProperties } from './properties.js';

export type ZooKeeperKafka = Readonly<{ bootstrap: string; stop(): Promise<void> }>;

/** One broker with ZooKeeper, which Kafka 4 dropped. It creates topics when they are first named. */
export async function startZooKeeperKafka(properties: Properties): Promise<ZooKeeperKafka> {
  const directory = tempDir('zookeeper-kafka');
  const [port, zooKeeperPort] = await Promise.all([freePort(), freePort()]);
  const bootstrap = `${LOOPBACK}:${port}`;
  const zooKeeperFile = join(directory, 'zookeeper.properties');
  const brokerFile = join(directory, 'server.properties');
  writeProperties(zooKeeperFile, {
    dataDir: join(directory, 'zookeeper'),
    clientPortAddress: LOOPBACK,
    clientPort: zooKeeperPort,
    'admin.enableServer': false,
  });
  writeProperties(brokerFile, {
    'broker.id': 1,
    listeners: `PLAINTEXT://${bootstrap}`,
    'log.dirs': join(directory, 'logs'),
    'zookeeper.connect': `${LOOPBACK}:${zooKeeperPort}`,
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': 1,
    'group.initial.rebalance.delay.ms': 0,
    ...properties,
  });
  const zooKeeper = await launch({
    port: zooKeeperPort,
    local: () => javaCommand('org.apache.zookeeper.server.ZooKeeperServerMain', [zooKeeperFile]),
    isReady: () => acceptsConnections(zooKeeperPort),
  });
  const broker = await launch({
    port,
    local: () => javaCommand('kafka.Kafka', [brokerFile]),
    isReady: async () =>
      (await withAdmin([bootstrap], (admin) => admin.describeCluster(), 0)).brokers.length > 0,
  });
  return { bootstrap, stop: async () => void (await Promise.all([broker.kill(), zooKeeper.kill()])) };
}
