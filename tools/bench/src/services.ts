import { InklessStandIn } from '@hedgerow/testkit/inkless';
import {
  type Certificates,
  createCertificates,
  freePort,
  jmxFlags,
  type KafkaCluster,
  type Postgres,
  type Properties,
  startKafka,
  startPostgres,
} from '@hedgerow/testkit/services';
import type { Server } from './client/connection.js';

/** As Kafka's start script sets them, with room for the wide topic. */
const JVM_FLAGS = ['-Xms2G', '-Xmx2G', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20', '-XX:MaxInlineLevel=15'];

/** Long enough for all members of a group to join its first generation. */
const GROUP_FORMING_MS = 500;

/** What the scenarios of a run share: Apache Kafka, Inkless's tables in PostgreSQL, and all that is made `once`. */
export class Services {
  readonly #made = new Map<string, Promise<unknown>>();

  private constructor(
    readonly certificates: Certificates,
    readonly kafka: KafkaCluster,
    readonly jmxPort: number,
    private readonly postgres: Postgres,
    readonly inkless: InklessStandIn,
  ) {}

  static async start(): Promise<Services> {
    const [certificates, jmxPort] = await Promise.all([createCertificates(), freePort()]);
    const [kafka, postgres] = await Promise.all([
      startKafka({
        jvmFlags: [...JVM_FLAGS, ...jmxFlags(jmxPort)],
        security: { tls: certificates },
        properties: { 'group.initial.rebalance.delay.ms': GROUP_FORMING_MS },
      }),
      startPostgres({ local: true }),
    ]);
    const inkless = await InklessStandIn.create({
      connection: postgres.database().connection,
      put: () => {},
    });
    return new Services(certificates, kafka, jmxPort, postgres, inkless);
  }

  get inklessProperties(): Properties {
    return this.postgres.database().properties;
  }

  /** The settings for a new, empty index of Hedgerow's own in PostgreSQL. */
  async newIndex(): Promise<Properties> {
    const { jdbcUrl, connection } = await this.postgres.createDatabase();
    return {
      'reader.index.connection.string': jdbcUrl,
      'reader.index.username': connection.user,
      'reader.index.password': connection.password,
    };
  }

  /** The broker's listener with or without TLS. */
  broker(tls = false): Server {
    const { pid, address, adminAddress } = this.kafka.broker();
    const port = Number((tls ? address : adminAddress).split(':').at(-1));
    return { pid, port, trust: tls ? this.certificates : undefined };
  }

  /** Makes a thing for the first scenario that asks, and again only if that failed. */
  once<T>(name: string, make: () => Promise<T>): Promise<T> {
    const made = this.#made.get(name) ?? make();
    this.#made.set(name, made);
    made.catch(() => this.#made.delete(name));
    return made as Promise<T>;
  }

  async stop(): Promise<void> {
    await this.inkless.close();
    await Promise.all([this.kafka.stop(), this.postgres.kill()]);
  }
}
