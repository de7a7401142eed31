import { randomBytes } from 'node:crypto';
import { baseOffset, Compression, codec, producerId } from '@hedgerow/protocol';
import { createKafkajs, produceWithJava, runKcat } from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  type Hedgerow,
  type Minio,
  startHedgerow,
  startMinio,
} from '@hedgerow/testkit/services';
import {
  CompressionTypes,
  type Consumer,
  type ConsumerConfig,
  type KafkaMessage,
  type Message,
  type Producer,
} from 'kafkajs';
import { PRODUCER } from './support/kafkajs.js';
import { entryOf, Ledger } from './support/ledger.js';
import { range } from './support/records.js';
import { WireClient } from './support/wire-client.js';

const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;
const EVERY_BYTE = Buffer.from(range(0, 256));

type Received = KafkaMessage & Readonly<{ partition: number }>;

for (const [store, needs] of [
  ['a directory', []],
  ['MinIO', ['minio']],
] as const) {
  describeWith([...needs, 'kcat'], `hedgerow dev on ${store}`, () => {
    let minio: Minio | undefined;
    let dev: Hedgerow;
    let wire: WireClient;
    let producer: Producer;
    const consumers: Consumer[] = [];

    beforeAll(async () => {
      minio = needs.length > 0 ? await startMinio() : undefined;
      dev = await startHedgerow('dev', minio?.properties);
      wire = await WireClient.connect(dev.address);
      producer = createKafkajs({ bootstrap: dev.address }).producer(PRODUCER);
      await producer.connect();
    }, 180_000);

    afterEach(() => Promise.all(consumers.splice(0).map((consumer) => consumer.disconnect())));

    afterAll(async () => {
      wire?.close();
      await producer?.disconnect();
      await dev?.stop();
      await minio?.kill();
    });

    async function consume(topic: string, config: Partial<ConsumerConfig> = {}) {
      const settings = { groupId: topic, maxWaitTimeInMs: 100, heartbeatInterval: 200, ...config };
      const consumer = createKafkajs({ bootstrap: dev.address }).consumer(settings);
      const state = { consumer, received: [] as Received[], assigned: [] as number[] };
      consumers.push(consumer);
      consumer.on('consumer.group_join', ({ payload }) => {
        state.assigned = payload.memberAssignment[topic] ?? [];
      });
      await consumer.subscribe({ topic, fromBeginning: true });
      await consumer.run({
        eachBatch: async ({ batch: { partition, messages } }) => {
          state.received.push(...messages.map((message) => ({ ...message, partition })));
        },
      });
      return state;
    }

    async function readWithKafkajs(topic: string, count: number, config?: Partial<ConsumerConfig>) {
      const { received } = await consume(topic, config);
      await eventually(() => received.length >= count);
      return received;
    }

    async function kcat(args: string[], input?: string): Promise<string> {
      const { code, stdout, stderr } = await runKcat(['-b', dev.address, '-q', ...args], { input });
      if (code !== 0) throw new Error(`kcat ended with ${code}: ${stderr}`);
      return stdout;
    }

    async function readWithKcat(topic: string, format: string, ...args: string[]): Promise<string[]> {
      const settings = ['-X', 'check.crcs=true', '-X', 'fetch.wait.max.ms=10'];
      const output = await kcat(['-C', '-t', topic, '-e', '-Z', '-f', `${format}\n`, ...settings, ...args]);
      return output.split('\n').slice(0, -1);
    }

    it.each(['None', 'GZIP', 'Snappy', 'LZ4', 'ZSTD'] as const)(
      'gives kafkajs back its keys, headers, nulls and times, with compression %s',
      async (compression) => {
        const topic = `fields-${compression}`;
        const empty = Buffer.alloc(0);
        const messages = [
          { key: EVERY_BYTE, value: EVERY_BYTE, headers: { bytes: EVERY_BYTE, empty } },
          { key: Buffer.from('tombstone'), value: null, headers: {} },
          { key: null, value: empty, headers: { twice: [Buffer.from('1'), Buffer.from('2')] } },
          { key: empty, value: Buffer.from('žluťoučký 🦔'), headers: { ключ: Buffer.from('x') } },
        ].map((message, index) => ({ ...message, timestamp: String(1_700_000_000_000 - index) }));
        await wire.createTopic(topic);

        // Twice, since only the second batch needs its offsets patched.
        for (const _ of [1, 2])
          await producer.send({ topic, messages, compression: CompressionTypes[compression] });

        const received = await readWithKafkajs(topic, 8);
        expect(
          received.map(({ offset, key, value, headers, timestamp }) => ({
            offset,
            key,
            value,
            headers,
            timestamp,
          })),
        ).toEqual(
          [...messages, ...messages].map((message, offset) => ({ ...message, offset: String(offset) })),
        );
        expect(await readWithKcat(topic, '%o %K %S', '-o', '4')).toEqual([
          '4 256 256',
          '5 9 -1',
          '6 -1 0',
          '7 0 18',
        ]);
      },
    );

    describe.each(CODECS)('with kcat and codec %s', (name) => {
      const topic = `codec-${name}`;
      const COUNT = 20_000;
      const keyAt = (offset: number): string => (offset % 7 === 3 ? '' : `key-${offset}`);
      const valueAt = (offset: number): string =>
        offset % 5 === 2 ? '' : `value-${offset}-${'x'.repeat(40)}`;
      let stored: Awaited<ReturnType<WireClient['fetchRange']>>;

      beforeAll(async () => {
        await wire.createTopic(topic);
        const lines = range(0, COUNT).map((offset) => `${keyAt(offset)}:${valueAt(offset)}\n`);
        const options = [
          '-Z',
          '-K:',
          '-H',
          'from=kcat',
          '-X',
          'linger.ms=100',
          '-X',
          'batch.num.messages=5000',
        ];
        await kcat(['-P', '-t', topic, '-z', name, ...options], lines.join(''));
        stored = await wire.fetchRange(topic, 0, COUNT);
      }, 60_000);

      it('reads back keys, headers and nulls, from batches that kept their codec', async () => {
        expect(await readWithKcat(topic, '%o %k %s %h')).toEqual(
          range(0, COUNT).map((at) => `${at} ${keyAt(at) || 'NULL'} ${valueAt(at) || 'NULL'} from=kcat`),
        );
        // librdkafka leaves a tiny batch uncompressed, and a busy machine can cause one.
        const largest = stored.batches.toSorted((a, b) => b.length - a.length)[0];
        expect(codec(largest, 0)).toBe(Compression[name]);
      });

      it('finds the exact record for a time', async () => {
        const firstAt = new Map<number, number>();
        for (const { timestamp, offset } of stored.records.toReversed()) {
          firstAt.set(Number(timestamp), Number(offset));
        }
        const batchStarts = stored.batches.map((batch) => Number(baseOffset(batch, 0)));
        const inside = [...firstAt].filter(([, offset]) => !batchStarts.includes(offset)).slice(0, 20);
        expect(inside.length).toBeGreaterThan(0);

        for (const [timestamp, offset] of inside) {
          expect(await wire.listOffset(topic, timestamp)).toEqual({ errorCode: 0, offset, timestamp });
        }
        const [timestamp, offset] = inside[0];
        expect(await readWithKcat(topic, '%o', '-o', `s@${timestamp}`, '-c', '1')).toEqual([String(offset)]);
        expect(await wire.listOffset(topic, Math.max(...firstAt.keys()) + 1)).toEqual({
          errorCode: 0,
          offset: -1,
          timestamp: -1,
        });
      });
    });

    it('finds the first record that reaches a time when times are out of order', async () => {
      const topic = 'unordered';
      await wire.createTopic(topic);
      for (const times of [
        [1000, 3000, 2000],
        [1500, 2500],
        [2800, 5000, 4000],
      ]) {
        const messages = times.map((time) => ({ value: 'v', timestamp: String(time) }));
        await producer.send({ topic, messages, compression: CompressionTypes.GZIP });
      }

      const found = [];
      for (const time of [0, 1001, 2500, 3000, 3001, 4000, 5001]) {
        found.push((await wire.listOffset(topic, time)).offset);
      }

      expect(found).toEqual([0, 1, 1, 1, 6, 6, -1]);
    });

    it('stamps LogAppendTime over the producer’s clock, under a valid checksum', async () => {
      const topic = 'append-time';
      await wire.createTopic(topic, 1, { 'message.timestamp.type': 'LogAppendTime' });
      const before = Date.now();

      const messages = ['a', 'b'].map((value) => ({ value, timestamp: '1000' }));
      const [{ logAppendTime }] = await producer.send({ topic, messages });

      expect(Number(logAppendTime)).toBeGreaterThanOrEqual(before);
      expect(Number(logAppendTime)).toBeLessThanOrEqual(Date.now());
      expect(await readWithKcat(topic, '%s %T')).toEqual([`a ${logAppendTime}`, `b ${logAppendTime}`]);
      expect((await readWithKafkajs(topic, 2)).map(({ timestamp }) => timestamp)).toEqual([
        logAppendTime,
        logAppendTime,
      ]);
      expect(await wire.listOffset(topic, before)).toEqual({
        errorCode: 0,
        offset: 0,
        timestamp: Number(logAppendTime),
      });
    });

    const spread = (partitions: number, from: number, to: number): Message[] =>
      range(0, partitions).flatMap((partition) =>
        range(from, to).map((offset) => ({ partition, value: `${partition}/${offset}` })),
      );
    const valuesOf = (messages: readonly Message[]): string[] =>
      messages.map(({ value }) => String(value)).sort();

    it('keeps 100 partitions apart, though they share objects', async () => {
      const topic = 'many';
      await wire.createTopic(topic, 100);
      for (const from of [0, 5, 10]) await producer.send({ topic, messages: spread(100, from, from + 5) });
      const expected = valuesOf(spread(100, 0, 15)).map((place) => `${place} ${place}`);

      const received = await readWithKafkajs(topic, 1500);

      const lines = received.map(({ partition, offset, value }) => `${partition}/${offset} ${value}`);
      expect(lines.sort()).toEqual(expected.sort());
      expect((await readWithKcat(topic, '%p/%o %s')).sort()).toEqual(expected);
    });

    it('hands partitions over at a rebalance, from kafkajs to kafkajs and on to kcat', async () => {
      const topic = 'rebalance';
      await wire.createTopic(topic, 4);
      const admin = createKafkajs({ bootstrap: dev.address }).admin();
      const sendAndAwaitCommit = async (from: number, to: number): Promise<void> => {
        await producer.send({ topic, messages: spread(4, from, to) });
        await eventually(async () => {
          const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
          return partitions.every(({ offset }) => Number(offset) === to);
        });
      };

      try {
        const first = await consume(topic);
        await sendAndAwaitCommit(0, 5);
        const second = await consume(topic);
        await eventually(() => first.assigned.length === 2 && second.assigned.length === 2);
        await sendAndAwaitCommit(5, 10);
        await first.consumer.disconnect();
        await sendAndAwaitCommit(10, 15);
        await second.consumer.disconnect();

        expect([first.received.length, second.received.length]).toEqual([30, 30]);
        expect(valuesOf([...first.received, ...second.received])).toEqual(valuesOf(spread(4, 0, 15)));
      } finally {
        await admin.disconnect();
      }
      await producer.send({ topic, messages: spread(4, 15, 20) });
      const output = await kcat(['-X', 'check.crcs=true', '-c', '20', '-G', topic, topic]);
      expect(output.trim().split('\n').sort()).toEqual(valuesOf(spread(4, 15, 20)));
    });

    it('seeks back into the middle of a batch', async () => {
      const ledger = await Ledger.create(wire);
      for (const _ of range(0, 3)) await ledger.append();
      const [entries] = ledger.entries;
      const { consumer, received } = await consume(ledger.topic);
      await eventually(() => received.length === 30);

      consumer.seek({ topic: ledger.topic, partition: 0, offset: '13' });

      await eventually(() => expect(received.map(entryOf)).toEqual([...entries, ...entries.slice(13)]));
      expect(await readWithKcat(ledger.topic, '%o', '-o', '27')).toEqual(['27', '28', '29']);
    });

    it('serves a 2 MiB batch whole to consumers that ask for 1 KiB', async () => {
      const topic = 'oversized';
      const values = ['before', randomBytes(2 ** 20).toString('hex'), 'after'];
      await wire.createTopic(topic);
      for (const value of values) await producer.send({ topic, messages: [{ value }] });

      const received = await readWithKafkajs(topic, 3, { maxBytes: 1024, maxBytesPerPartition: 1024 });
      const limits = ['message.max.bytes', 'fetch.max.bytes', 'max.partition.fetch.bytes'].flatMap((key) => [
        '-X',
        `${key}=1024`,
      ]);
      const printed = await readWithKcat(topic, '%s', ...limits, '-X', 'receive.message.max.bytes=10000000');

      const digests = (texts: unknown[]) =>
        texts.map((text, offset) => entryOf({ offset, value: Buffer.from(String(text)) }));
      expect(digests(received.map(({ value }) => value))).toEqual(digests(values));
      expect(digests(printed)).toEqual(digests(values));
    });

    it('serves nothing of a deleted topic to readers of its namesake, though it is still cached', async () => {
      const topic = 'reborn';
      const reader = await WireClient.connect(dev.address);
      const old = await Ledger.create(wire, 1, topic);
      await old.append();
      expect((await reader.fetch(topic, 0)).records.map(entryOf)).toEqual(old.entries[0]);

      await wire.deleteTopic(topic);
      const reborn = await Ledger.create(wire, 1, topic);
      await reborn.append({ count: 4 });

      expect((await reader.fetch(topic, 0)).records.map(entryOf)).toEqual(reborn.entries[0]);
      expect((await readWithKafkajs(topic, 4)).map(entryOf)).toEqual(reborn.entries[0]);
      reader.close();
    });

    it('keeps every acknowledged record and committed offset across kill -9', async () => {
      const resumed = await Ledger.create(wire);
      await resumed.append();
      const before = await consume(resumed.topic);
      await eventually(() => before.received.length === 10);
      await before.consumer.disconnect();
      await resumed.append();
      const busy = await Ledger.create(wire);
      const producing = (async () => {
        for (;;) await busy.append({ count: 3 });
      })().catch(() => {});
      await eventually(() => busy.entries[0].length >= 30);

      await dev.kill();
      await producing;
      await dev.restart();
      wire = await WireClient.connect(dev.address);

      const [acknowledged] = busy.entries;
      const offsets = await readWithKcat(busy.topic, '%o');
      // The batch in flight may have been stored too, but only whole.
      expect([0, 3]).toContain(offsets.length - acknowledged.length);
      const received = await readWithKafkajs(busy.topic, offsets.length);
      expect(received.slice(0, acknowledged.length).map(entryOf)).toEqual(acknowledged);
      expect((await readWithKafkajs(resumed.topic, 10)).map(entryOf)).toEqual(resumed.entries[0].slice(10));
      const [{ baseOffset: next }] = await producer.send({
        topic: busy.topic,
        messages: [{ value: 'next' }],
      });
      expect(Number(next)).toBe(offsets.length);
    });

    describeWith(['java'], 'with the Java producer', () => {
      // Java frames snappy and zstd differently from librdkafka. That needs showing on one store only.
      it.each(needs.length > 0 ? [undefined] : ([undefined, 'snappy', 'zstd'] as const))(
        'takes idempotent batches with compression %s, and finds times inside them',
        async (compression) => {
          const topic = `java-${compression}`;
          const records = range(0, 1000).map((at) => ({ value: `value-${at}`, timestamp: 5000 + 2 * at }));

          await produceWithJava({ bootstrap: dev.address, topic, codec: compression, records });

          expect(await readWithKcat(topic, '%s %T')).toEqual(
            records.map(({ value, timestamp }) => `${value} ${timestamp}`),
          );
          const [batch] = (await wire.fetch(topic, 0)).batches;
          expect(producerId(batch, 0)).toBeGreaterThanOrEqual(0n);
          expect(codec(batch, 0)).toBe(Compression[compression ?? 'none']);
          expect(await wire.listOffset(topic, 5999)).toEqual({ errorCode: 0, offset: 500, timestamp: 6000 });
        },
      );
    });
  });
}
