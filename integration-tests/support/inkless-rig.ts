import { readFileSync } from 'node:fs';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { type AppendOptions, InklessStandIn } from '@hedgerow/testkit/inkless';
import {
  type Database,
  type Hedgerow,
  type KafkaCluster,
  type KafkaOptions,
  type Minio,
  type Postgres,
  type Properties,
  startHedgerow,
  startKafka,
  startMinio,
  startPostgres,
} from '@hedgerow/testkit/services';
import { getProperties } from 'properties-file';
import { produceTo } from './kafkajs.js';
import { type LabelledRecord, labelledRecords, range } from './records.js';
import { withWireClient } from './wire-client.js';

export const SELECT_ONLY = { username: 'select_only', password: 'select-only-password' };

export type DisklessTopic = Readonly<{ name: string; topicId: string }>;

type TopicOptions = Parameters<KafkaCluster['createTopic']>[1];
type WriteOptions = AppendOptions & Readonly<{ partitions?: number; recordsPerBatch?: number }>;

/**
 * Apache Kafka, with the rows and objects of an Inkless broker beside it. Each value names the side that holds it,
 * so a test can tell who answered. Where Inkless would serve a record itself, a test writes it to both.
 */
export class InklessRig {
  readonly #readers: Hedgerow[] = [];

  private constructor(
    readonly kafka: KafkaCluster,
    readonly postgres: Postgres,
    readonly database: Database,
    readonly minio: Minio,
    readonly inkless: InklessStandIn,
    private readonly s3: S3Client,
  ) {}

  static async start(kafkaOptions: KafkaOptions = {}): Promise<InklessRig> {
    const [kafka, postgres, minio] = await Promise.all([
      startKafka(kafkaOptions),
      startPostgres({ local: true }),
      startMinio(),
    ]);
    const { region, credentials, endpoint, bucket } = minio;
    const s3 = new S3Client({ region, credentials: { ...credentials }, endpoint, forcePathStyle: true });
    const database = await postgres.createDatabase('inkless');
    const inkless = await InklessStandIn.create({
      connection: database.connection,
      keyPrefix: 'diskless',
      put: (key, bytes) => s3.send(new PutObjectCommand({ Bucket: bucket, Key: key, Body: bytes })),
    });
    await inkless.createReader(SELECT_ONLY.username, SELECT_ONLY.password);
    return new InklessRig(kafka, postgres, database, minio, inkless, s3);
  }

  /** The first broker's own file, with the keys that an Inkless broker's would add. */
  get serverProperties(): Properties {
    return {
      ...getProperties(readFileSync(this.kafka.broker().file)),
      'diskless.storage.system.enable': true,
      'inkless.object.key.prefix': 'diskless',
      'inkless.produce.commit.interval.ms': 250,
      ...this.minio.properties,
      ...this.database.properties,
      'inkless.control.plane.username': SELECT_ONLY.username,
      'inkless.control.plane.password': SELECT_ONLY.password,
    };
  }

  async serve(overrides: Properties = {}): Promise<Hedgerow> {
    const reader = await startHedgerow('serve', { ...this.serverProperties, ...overrides });
    this.#readers.push(reader);
    return reader;
  }

  async createTopic(name: string, options: TopicOptions = {}): Promise<DisklessTopic> {
    await this.kafka.createTopic(name, options);
    const { topicId, partitions } = await withWireClient(this.kafka.broker().adminAddress, (client) =>
      client.describe(name),
    );
    await this.inkless.createTopic({ topicId, name, partitions: partitions.length });
    return { name, topicId };
  }

  /** One object that holds these offsets of each partition. Every other batch is compressed. */
  async store(
    { name, topicId }: DisklessTopic,
    from: number,
    to: number,
    options: WriteOptions = {},
  ): Promise<void> {
    const { partitions = 1, recordsPerBatch = 5 } = options;
    const records = (partition: number, index: number): LabelledRecord[] => {
      const start = from + index * recordsPerBatch;
      return labelledRecords('store', name, start, Math.min(to, start + recordsPerBatch), partition);
    };
    const batches = range(0, partitions).flatMap((partition) =>
      range(0, Math.ceil((to - from) / recordsPerBatch)).map((index) => ({
        topicId,
        partition,
        records: records(partition, index),
        gzip: index % 2 === 1,
      })),
    );
    await this.inkless.append(batches, options);
  }

  /** Straight to the broker's own log. */
  produce(name: string, from: number, to: number, partitions = 1): Promise<void> {
    const records = range(0, partitions).flatMap((partition) =>
      labelledRecords('broker', name, from, to, partition),
    );
    return produceTo(this.kafka.broker().adminAddress, name, records);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#readers.map((reader) => reader.kill()), this.inkless.close()]);
    this.s3.destroy();
    await Promise.all([this.kafka.stop(), this.postgres.stop(), this.minio.kill()]);
  }
}
