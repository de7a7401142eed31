import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { encodeBatch } from '@hedgerow/protocol';
import type { Connection } from '@hedgerow/testkit/clients';
import {
  type Certificates,
  createCertificates,
  eventually,
  freePort,
  type Haproxy,
  type Hedgerow,
  type Identity,
  type KafkaCluster,
  type Properties,
  startHaproxy,
  startHedgerow,
  startKafka,
  tempDir,
} from '@hedgerow/testkit/services';
import { deleteRecordsAt, WireClient, withWireClient } from './wire-client.js';

/** With a port for each broker, the first two would want the same one. */
export const NODE_IDS = [1, 33, 1001];
export const BOOTSTRAP_HOST = 'kafka.test';
export const hostOf = (nodeId: number): string => `b${nodeId}.kafka.test`;

const HOST_NAMES = [BOOTSTRAP_HOST, ...NODE_IDS.map(hostOf)];

/**
 * Three brokers that take certificates as users, an archiver, and two readers behind one HAProxy port. The brokers
 * do not trust the clients' authority, so a client that learned a broker's address could not use it.
 */
export class GatewayRig {
  kafka: KafkaCluster;
  archiver: Hedgerow;
  readers: Hedgerow[];
  haproxy: Haproxy;
  clientAuthority: Certificates;
  brokerAuthority: Certificates;
  /** Those of every reader, but for its listener. */
  properties: Properties;

  static async start(allowedSubjects: readonly string[], brokerProperties: Properties): Promise<GatewayRig> {
    const rig = new GatewayRig();
    [rig.clientAuthority, rig.brokerAuthority] = await Promise.all([
      createCertificates(),
      createCertificates('rsa'),
    ]);
    rig.kafka = await startKafka({
      nodeIds: NODE_IDS,
      security: { tls: rig.brokerAuthority, requireClientCertificate: true, authorizer: true },
      properties: brokerProperties,
    });
    await rig.kafka.addAcls({ user: 'CN=hedgerow-reader', operation: 'DESCRIBE_CONFIGS', cluster: true });
    const port = await freePort();
    const own = await rig.clientAuthority.issue({
      subject: '/CN=reader',
      hostNames: [BOOTSTRAP_HOST, '*.kafka.test'],
    });
    const archive = {
      'reader.data.dir': join(tempDir('gateway'), 'data'),
      'reader.archive.bootstrap.servers': rig.kafka.broker().adminAddress,
      'reader.archive.topics': 'archived-.*',
      'reader.archive.flush.ms': 50,
      'reader.archive.refresh.interval.ms': 200,
    };
    rig.properties = {
      ...archive,
      'reader.archive.security.protocol': 'PLAINTEXT',
      'reader.advertised.listeners': `SSL://${BOOTSTRAP_HOST}:${port}`,
      'reader.advertised.broker.host': 'b{id}.kafka.test',
      'reader.ssl.keystore.location': own.pkcs12File,
      'reader.ssl.keystore.password': rig.clientAuthority.password,
      'reader.ssl.truststore.location': rig.clientAuthority.caFile,
      'reader.bootstrap.servers': rig.kafka.bootstrap,
      'reader.broker.security.protocol': 'SSL',
      'reader.broker.ssl.truststore.location': rig.brokerAuthority.caFile,
      'reader.identity.ca.certificate.location': rig.brokerAuthority.caFile,
      'reader.identity.ca.key.location': rig.brokerAuthority.caKeyFile,
      'reader.identity.allowed.subjects': allowedSubjects.join(';'),
      'reader.shutdown.delay.ms': 1500,
    };
    rig.archiver = await startHedgerow('archive', archive);
    rig.readers = await Promise.all([rig.serve(), rig.serve()]);
    const backends = rig.readers.map(({ port, httpUrl }) => ({
      port,
      httpPort: Number(new URL(httpUrl).port),
    }));
    rig.haproxy = await startHaproxy({ port, backends });
    return rig;
  }

  async serve(overrides: Properties = {}): Promise<Hedgerow> {
    const listener = `SSL://127.0.0.1:${await freePort()}`;
    return startHedgerow('serve', { ...this.properties, 'reader.listeners': listener, ...overrides });
  }

  /** For a real client, through HAProxy. */
  connectionOf({ certFile, keyFile }: Identity): Connection {
    return {
      bootstrap: `${BOOTSTRAP_HOST}:${this.haproxy.port}`,
      hostNames: HOST_NAMES,
      tls: { caFile: this.clientAuthority.caFile, certFile, keyFile },
    };
  }

  /** Straight to one reader, so that the test knows whose cache and log it sees. */
  connect(
    { key, cert }: Partial<Identity>,
    servername = hostOf(1),
    reader = this.readers[0],
  ): Promise<WireClient> {
    return WireClient.connect(reader.address, { ca: this.clientAuthority.ca, key, cert, servername });
  }

  /** A topic at broker 1 with a batch for each value. Only the archive has them, so any that is read was served. */
  async archive(topic: string, values: readonly string[]): Promise<void> {
    const { adminAddress } = this.kafka.broker();
    await this.kafka.createTopic(topic, { replicas: [[1]] });
    await withWireClient(adminAddress, async (broker) => {
      for (const value of values) {
        await broker.produce(topic, encodeBatch([{ value }], { timestamp: BigInt(Date.now()) }));
      }
    });
    const index = new DatabaseSync(join(this.archiver.dataDir, 'index.sqlite'), { timeout: 20_000 });
    const archived = index.prepare('SELECT 1 FROM logs WHERE topic_name = ? AND high_watermark = ?');
    await eventually(() => archived.all(topic, values.length).length > 0, 60_000).finally(() =>
      index.close(),
    );
    await deleteRecordsAt(adminAddress, topic, values.length);
  }

  async reload(reader: Hedgerow, line: string): Promise<void> {
    const reloads = () => reader.logs().filter(({ msg }) => msg === 'Reloaded the settings').length;
    const before = reloads();
    appendFileSync(reader.file, `${line.replaceAll('\\', '\\\\')}\n`);
    reader.signal('SIGHUP');
    await eventually(() => reloads() > before);
  }

  async stop(): Promise<void> {
    await Promise.all([this.haproxy, this.archiver, ...this.readers].map((each) => each.kill()));
    await this.kafka.stop();
  }
}
