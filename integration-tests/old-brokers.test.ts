import { CLIENTS, consumeWith } from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  type Hedgerow,
  KAFKA_MAJOR,
  runHedgerow,
  startHedgerow,
  startZooKeeperKafka,
  type ZooKeeperKafka,
} from '@hedgerow/testkit/services';
import { kafkaAt, PRODUCER } from './support/kafkajs.js';
import { labelledRecords, labels } from './support/records.js';

const CAUSE =
  KAFKA_MAJOR < 3 ? /older than Kafka 3\.1/ : /topics have no ids.*inter\.broker\.protocol\.version/;

// Kafka 2's libraries are too old for our Java program.
const RUNNABLE = CLIENTS.filter((client) => client !== 'java' || KAFKA_MAJOR >= 3);

// HEDGEROW_KAFKA_VERSION=3.9.2 npm test -- integration-tests/old-brokers; also with 2.8.2.
(KAFKA_MAJOR < 4 ? describe : describe.skip)('a broker whose topics have no ids', () =>
  describeWith(['kafka', ...CLIENTS], 'behind a reader', () => {
    let kafka: ZooKeeperKafka;
    let reader: Hedgerow;

    beforeAll(async () => {
      kafka = await startZooKeeperKafka({ 'inter.broker.protocol.version': '2.7' });
      const admin = kafkaAt(kafka.bootstrap).admin();
      const topics = ['orders', 'selected'].map((topic) => ({ topic }));
      await admin.createTopics({ topics, timeout: 30_000 }).finally(() => admin.disconnect());
      reader = await startHedgerow('serve', {
        'reader.bootstrap.servers': kafka.bootstrap,
        'reader.archive.topics': 'selected',
      });
      const producer = kafkaAt(reader.address).producer(PRODUCER);
      await producer.connect();
      for (const { topic } of topics)
        await producer.send({ topic, messages: labelledRecords('broker', topic, 0, 20) });
      await producer.disconnect();
    }, 180_000);

    afterAll(() => Promise.all([reader?.kill(), kafka?.stop()]));

    describe.each(['orders', 'selected'])('the topic %s', (topic) =>
      it.each(RUNNABLE)('is forwarded to %s', async (client) => {
        const options = {
          bootstrap: reader.address,
          topic,
          count: 20,
          group: client + topic,
          timeoutMs: 20_000,
        };
        const { records, errors } = await consumeWith(client, options);
        expect(errors).toEqual([]);
        expect(records.map(({ value }) => String(value))).toEqual(labels('broker', topic, 0, 20));
      }),
    );

    it('is named as the cause by the reader’s log, and by check', async () => {
      await eventually(() => expect(reader.stderr()).toMatch(CAUSE));
      expect(await runHedgerow(['check', reader.file])).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(CAUSE),
      });
    });

    it('is named as the cause by an archiver', async () => {
      const archiver = await startHedgerow(
        'archive',
        { 'reader.bootstrap.servers': kafka.bootstrap, 'reader.archive.topics': 'selected' },
        { waitFor: '/healthz' },
      );
      try {
        await eventually(() => expect(archiver.stderr()).toMatch(/Kafka 3\.1 or later|no ids?\b/), 20_000);
      } finally {
        await archiver.kill();
      }
    });
  }),
);
