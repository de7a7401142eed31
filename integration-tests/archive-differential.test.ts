import { lastOffset } from '@hedgerow/protocol';
import {
  type ConsumeOptions,
  consumeWith,
  createKafkajs,
  produceWithJava,
  runKcat,
} from '@hedgerow/testkit/clients';
import {
  type Database,
  describeWith,
  eventually,
  type Hedgerow,
  type KafkaCluster,
  type Minio,
  type Postgres,
  startKafka,
  startMinio,
  startPostgres,
} from '@hedgerow/testkit/services';
import { seededRandom } from '@hedgerow/testkit/slow-store';
import { CompressionTypes, type Message, type Producer, type Sender } from 'kafkajs';
import { archiveProperties, startArchiveAndReader, untilArchived } from './support/archive-rig.js';
import { PRODUCER, produceTo } from './support/kafkajs.js';
import { watchGrowth } from './support/metric-growth.js';
import { range } from './support/records.js';
import { EARLIEST, type Fetched, LATEST, WireClient } from './support/wire-client.js';

const TOPIC = 'history';
const GREATEST_TIME = -3n;
const TIMEOUT_MS = 100_000;
const CODECS = ['None', 'GZIP', 'Snappy', 'LZ4', 'ZSTD'] as const;

jest.setTimeout(TIMEOUT_MS + 30_000);

const random = seededRandom(6);

/** Values hardly compress, so that transactions outgrow an object. Times are near the markers', out of order. */
function batchOf(label: string): Message[] {
  return range(0, 6).map((index) => ({
    key: index % 3 === 0 ? null : `key-${index}`,
    value: `${label} ${range(0, 20)
      .map(() => random().toString(36).slice(2))
      .join('')}`,
    headers: index % 2 === 0 ? { trace: label, empty: '' } : {},
    timestamp: String(Date.now() + Math.floor(random() * 40) - 20),
  }));
}

async function sendEveryCodec(...senders: [Sender, label: string][]): Promise<void> {
  for (const codec of CODECS) {
    for (const [sender, label] of senders) {
      await sender.send({ topic: TOPIC, compression: CompressionTypes[codec], messages: batchOf(label) });
    }
  }
}

function lastOffsetOf({ batches }: Fetched): bigint {
  const last = batches.at(-1);
  return last ? lastOffset(last, 0) : -1n;
}

describeWith(['kafka', 'postgres', 'minio', 'kcat', 'java'], 'an archive, compared with its broker', () => {
  let kafka: KafkaCluster;
  let postgres: Postgres;
  let minio: Minio;
  let database: Database;
  let archiver: Hedgerow;
  let reader: Hedgerow;
  let direct: WireClient;
  let through: WireClient;
  let endOffset: number;
  /** All that was produced, as the broker has it. */
  let log: { offset: number; aborted: boolean }[];

  async function connectProducer(transactionalId?: string): Promise<Producer> {
    const client = createKafkajs(
      { bootstrap: kafka.bootstrap },
      { retry: { retries: 10, initialRetryTime: 100 } },
    );
    const producer = client.producer({ ...PRODUCER, transactionalId });
    await producer.connect();
    return producer;
  }

  /** Transactions overlap each other and plain batches, and each producer both aborts and commits. */
  async function writeHistory(): Promise<void> {
    const producers = await Promise.all([connectProducer(), connectProducer('one'), connectProducer('two')]);
    const [plain, one, two] = producers;
    await sendEveryCodec([plain, 'plain']);
    for (const [aborter, committer] of [
      [one, two],
      [two, one],
    ]) {
      const [aborted, committed] = await Promise.all([aborter.transaction(), committer.transaction()]);
      await sendEveryCodec([aborted, 'aborted'], [committed, 'committed']);
      await plain.send({ topic: TOPIC, messages: [...batchOf('plain'), { key: 'tombstone', value: null }] });
      await aborted.abort();
      await committed.commit();
    }
    await Promise.all(producers.map((producer) => producer.disconnect()));

    // Each client frames snappy in its own way.
    const transactions = (['abort', 'commit'] as const).map((end) => ({
      end,
      records: batchOf(end === 'abort' ? 'aborted' : 'committed').map(({ value }) => ({ value })),
    }));
    await produceWithJava({
      bootstrap: kafka.bootstrap,
      topic: TOPIC,
      codec: 'snappy',
      transactions,
      timeoutMs: TIMEOUT_MS,
    });
    for (const codec of ['snappy', 'lz4', 'zstd']) {
      const input = `${`plain ${codec} `.repeat(20)}\n`.repeat(5);
      expect(await runKcat(['-b', kafka.bootstrap, '-P', '-t', TOPIC, '-z', codec], { input })).toMatchObject(
        { code: 0 },
      );
    }
  }

  beforeAll(async () => {
    [kafka, postgres, minio] = await Promise.all([startKafka(), startPostgres(), startMinio()]);
    [database] = await Promise.all([postgres.createDatabase(), kafka.createTopic(TOPIC)]);
    const properties = archiveProperties(kafka.bootstrap, database, minio.properties);
    [{ archiver, reader }] = await Promise.all([
      startArchiveAndReader({ ...properties, 'reader.archive.flush.bytes': 6000 }),
      writeHistory(),
    ]);
    [direct, through] = await Promise.all([
      WireClient.connect(kafka.bootstrap),
      WireClient.connect(reader.address),
    ]);
    endOffset = await eventually(async () => {
      const { offset } = await direct.listOffset(TOPIC, LATEST);
      return (await direct.listOffset(TOPIC, LATEST, { readCommitted: true })).offset === offset && offset;
    });
    await untilArchived(database, TOPIC, endOffset);
    const { offsets, values } = await direct.fetch(TOPIC, 0);
    log = offsets.map((offset, index) => ({ offset, aborted: values[index].startsWith('aborted') }));
  }, 300_000);

  afterAll(async () => {
    await Promise.all([archiver?.kill(), reader?.kill()]);
    await Promise.all([kafka?.stop(), postgres?.stop(), minio?.kill()]);
  });

  /** Inside the last batch of the first aborted transaction: 12 kB after its start, and an object holds up to 9. */
  const offsetInsideAbort = () => log.filter(({ aborted }) => aborted)[27].offset;

  it('holds that transaction in more than one object', async () => {
    const sql = `SELECT DISTINCT file_id FROM batches WHERE last_offset >= $1 AND base_offset <= $2`;
    const first = log.filter(({ aborted }) => aborted)[0].offset;
    expect((await database.query(sql, [first, offsetInsideAbort()])).length).toBeGreaterThan(1);
  });

  type Start = Pick<ConsumeOptions, 'fromOffset' | 'fromTimestamp'>;
  const timeInsideAbort = async (): Promise<Start> => {
    const { records } = await consumeWith('kcat', {
      bootstrap: kafka.bootstrap,
      topic: TOPIC,
      count: 1,
      fromOffset: offsetInsideAbort(),
    });
    return { fromTimestamp: records[0].timestamp };
  };
  const READS: [
    isolation: 'read_committed' | 'read_uncommitted',
    from: string,
    start: () => Promise<Start>,
  ][] = [
    ['read_uncommitted', 'the start', async () => ({})],
    ['read_committed', 'the start', async () => ({})],
    ['read_committed', 'inside an aborted transaction', async () => ({ fromOffset: offsetInsideAbort() })],
    ['read_uncommitted', 'a time', timeInsideAbort],
  ];

  describe.each(['kafkajs', 'kcat', 'java'] as const)('%s gets the same records', (client) => {
    it.concurrent.each(READS)('with %s, from %s', async (isolation, _, chooseStart) => {
      const start = await chooseStart();
      const { fromTimestamp, fromOffset = 0 } = start;
      const first = fromTimestamp ? (await direct.listOffset(TOPIC, fromTimestamp)).offset : fromOffset;
      const due = log.filter(
        ({ offset, aborted }) => offset >= first && !(aborted && isolation === 'read_committed'),
      );
      const options = { topic: TOPIC, count: due.length, isolation, timeoutMs: TIMEOUT_MS, ...start };
      const [fromBroker, fromReader] = await Promise.all(
        [kafka.bootstrap, reader.address].map((bootstrap) => consumeWith(client, { bootstrap, ...options })),
      );

      expect(fromBroker.errors).toEqual([]);
      expect(fromBroker.records.map(({ offset }) => offset)).toEqual(due.map(({ offset }) => offset));
      expect(fromReader).toEqual(fromBroker);
    });
  });

  it('gives the broker’s bytes and aborted transactions at every offset', async () => {
    for (const offset of range(0, endOffset)) {
      const [theirs, ours] = await Promise.all(
        [direct, through].map((client) =>
          eventually(async () => {
            const fetched = await client.fetch(TOPIC, offset, { readCommitted: true });
            return (fetched.errorCode !== 0 || fetched.bytes.length > 0) && fetched;
          }),
        ),
      );
      // The reader may answer before all of its reads have finished.
      const overlapping = theirs.abortedTransactions?.filter(
        ({ firstOffset }) => firstOffset <= lastOffsetOf(ours),
      );
      expect({ offset, same: ours.bytes.equals(theirs.bytes.subarray(0, ours.bytes.length)) }).toEqual({
        offset,
        same: true,
      });
      expect({ offset, ...ours }).toMatchObject({
        offset,
        errorCode: 0,
        highWatermark: theirs.highWatermark,
        lastStableOffset: theirs.lastStableOffset,
        logStartOffset: theirs.logStartOffset,
        abortedTransactions: overlapping?.toSorted((a, b) => Number(a.firstOffset - b.firstOffset)),
      });
    }
  });

  it('has served all of that from the store, and none from the broker', async () => {
    const metrics = await reader.metrics();
    const [{ bytes }] = await database.query('SELECT sum(byte_size)::integer AS bytes FROM batches');
    expect(metrics.sum('hedgerow_store_bytes_total')).toBeGreaterThanOrEqual(bytes);
    expect(metrics.sum('hedgerow_forwarded_bytes_total')).toBe(0);
  });

  it('finds the broker’s offset for every time, also once the broker has lost the records', async () => {
    const { records } = await consumeWith('kcat', {
      bootstrap: kafka.bootstrap,
      topic: TOPIC,
      count: log.length,
    });
    const times = [
      EARLIEST,
      LATEST,
      GREATEST_TIME,
      0,
      ...new Set(records.flatMap(({ timestamp }) => [timestamp, timestamp + 1])),
    ];
    const lookUpAll = (client: WireClient) =>
      Promise.all(times.map(async (time) => ({ time, ...(await client.listOffset(TOPIC, time)) })));
    const expected = await lookUpAll(direct);

    expect(await lookUpAll(through)).toEqual(expected);
    expect(await direct.deleteRecords(TOPIC, -1)).toMatchObject({ errorCode: 0 });
    expect(await lookUpAll(through)).toEqual(expected);
  });

  it('keeps the broker’s append times', async () => {
    await kafka.createTopic('stamped', { config: { 'message.timestamp.type': 'LogAppendTime' } });
    for (const label of ['first', 'second']) await produceTo(kafka.bootstrap, 'stamped', batchOf(label));
    await untilArchived(database, 'stamped', 12);
    const expected = await consumeWith('kcat', { bootstrap: kafka.bootstrap, topic: 'stamped', count: 12 });
    const { timestamp } = expected.records[11];
    const { offset } = await direct.listOffset('stamped', timestamp);

    await direct.deleteRecords('stamped', -1);
    expect(await consumeWith('kcat', { bootstrap: reader.address, topic: 'stamped', count: 12 })).toEqual(
      expected,
    );
    expect(await through.listOffset('stamped', timestamp)).toMatchObject({ offset, timestamp });
  });

  it('holds read_committed back at an open transaction, and shows the broker’s lag', async () => {
    await kafka.createTopic('open');
    await produceTo(kafka.bootstrap, 'open', batchOf('plain'));
    const producer = await connectProducer('open');
    const transaction = await producer.transaction();
    await transaction.send({ topic: 'open', messages: batchOf('aborted') });
    await untilArchived(database, 'open', 6);

    const grown = await watchGrowth(reader);
    const stable = { highWatermark: 12n, lastStableOffset: 6n };
    const committed = { readCommitted: true };
    await eventually(async () =>
      expect(await through.fetch('open', 0, committed)).toMatchObject({ ...stable, offsets: range(0, 6) }),
    );
    expect(await through.fetch('open', 6, committed)).toMatchObject({ ...stable, offsets: [] });
    expect(await through.listOffset('open', LATEST, committed)).toMatchObject({ offset: 6 });
    expect(await grown('hedgerow_forwarded_bytes_total')).toBe(0);
    expect(await through.fetch('open', 6)).toMatchObject({ ...stable, offsets: range(6, 12) });
    expect(await grown('hedgerow_forwarded_bytes_total')).toBeGreaterThan(0);

    await transaction.abort().finally(() => producer.disconnect());
    await untilArchived(database, 'open', 13);
    await eventually(async () =>
      expect(await through.fetch('open', 8, committed)).toMatchObject({
        abortedTransactions: [{ firstOffset: 6n }],
      }),
    );
  });
});
