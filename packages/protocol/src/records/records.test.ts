import * as protocol from '../index.js';
import captured from '../testing/producer-batches.json';
import { mutate, seeded } from '../testing/samples.js';

const {
  Compression,
  controlType,
  decodeRecords,
  encodeBatch,
  forEachBatch,
  hasValidCrc,
  ProtocolError,
  recordTimes,
} = protocol;

// Written by kafka-clients 4.2.0 and by librdkafka 2.0.2. Each compressed batch holds the records of `CONTENT`.
const batchOf = (name) => Buffer.from(captured[name], 'base64');
const COMPRESSED = ['java', 'librdkafka'].flatMap((client) =>
  ['gzip', 'snappy', 'lz4', 'zstd'].map((codec) => [client, codec]),
);
const CONTENT = [
  ['a', 'first'],
  ['b', 'x'.repeat(70_000)],
  ['c', null],
];
const LIMIT = 1 << 20;

describe.each(COMPRESSED)('a batch that %s compressed with %s', (client, codec) => {
  const batch = batchOf(`${client} ${codec}`);

  it('passes its CRC and decodes', async () => {
    expect([hasValidCrc(batch, 0), protocol.codec(batch, 0)]).toEqual([true, Compression[codec]]);
    const records = await decodeRecords(batch, LIMIT);
    expect(records.map(({ key, value }) => [key.toString(), value?.toString() ?? null])).toEqual(CONTENT);
    expect(records[2]).toMatchObject({ offset: 2n, headers: [{ key: 'h', value: Buffer.from('v') }] });
  });

  it('is refused just past the limit, and read just under it', async () => {
    await expect(recordTimes(batch, 70_000)).rejects.toThrow('limit of 70000 bytes');
    expect([...(await recordTimes(batch, 70_100))]).toHaveLength(3);
  });

  it('meets damage with ProtocolError and nothing else', async () => {
    const random = seeded(batch.length);
    const failures = new Set();
    for (let i = 0; i < 4 * Number(process.env.FUZZ_ROUNDS ?? 40); i++) {
      // Half the damage goes to the first bytes, where the lengths are.
      const split = random(2) ? batch.length : Math.min(batch.length, 90);
      const damaged = Buffer.concat([mutate(batch.subarray(0, split), random), batch.subarray(split)]);
      await decodeRecords(damaged, LIMIT).catch((error) =>
        failures.add(error instanceof ProtocolError ? 'ProtocolError' : error),
      );
    }
    expect([...failures]).toEqual(['ProtocolError']);
  });
});

it('gives each record its own time, or the append time once that is set', async () => {
  const buffer = Buffer.concat([Buffer.alloc(3), batchOf('java zstd')]);
  const times = async () => [...(await recordTimes(buffer.subarray(3), LIMIT))];
  protocol.setBaseOffset(buffer, 3, 2n ** 53n + 1n);
  expect(hasValidCrc(buffer, 3)).toBe(true);
  expect(await times()).toEqual([
    { offset: 2n ** 53n + 1n, timestamp: 2000n },
    { offset: 2n ** 53n + 2n, timestamp: 1000n },
    { offset: 2n ** 53n + 3n, timestamp: 3000n },
  ]);
  protocol.setLogAppendTime(buffer, 3, 77n);
  expect(hasValidCrc(buffer, 3)).toBe(true);
  expect((await times()).map(({ timestamp }) => timestamp)).toEqual([77n, 77n, 77n]);
});

it('tells an abort marker from a commit marker and from data', () => {
  expect(['java abort', 'java commit', 'java gzip'].map((name) => controlType(batchOf(name), 0))).toEqual([
    'abort',
    'commit',
    undefined,
  ]);
  expect(controlType(encodeBatch([], { control: true }), 0)).toBeUndefined();
});

it('encodes a batch to the same bytes as the Java client', () => {
  const marker = { key: Buffer.from([0, 0, 0, 1]), value: Buffer.alloc(6) };
  const options = {
    baseOffset: 5n,
    timestamp: 1000n,
    producerId: 9n,
    producerEpoch: 1,
    transactional: true,
    control: true,
  };
  const batch = encodeBatch([marker], options);
  expect(batch).toEqual(batchOf('java commit'));
  const {
    baseOffset,
    lastOffset,
    maxTimestamp,
    producerId,
    producerEpoch,
    baseSequence,
    recordCount,
    isTransactional,
  } = protocol;
  const accessors = [
    baseOffset,
    lastOffset,
    maxTimestamp,
    producerId,
    producerEpoch,
    baseSequence,
    recordCount,
    isTransactional,
  ];
  expect(accessors.map((read) => read(batch, 0))).toEqual([5n, 5n, 1000n, 9n, 1, -1, 1, true]);
});

it.each([false, true])('decodes what it encoded, with gzip %s', async (gzip) => {
  const records = [
    { key: null, value: Buffer.alloc(0), timestamp: 2n ** 60n, headers: [{ key: 'é', value: null }] },
    { key: Buffer.from('k'), value: null, timestamp: -1n, headers: [] },
  ];
  expect(await decodeRecords(encodeBatch(records, { gzip }), LIMIT)).toMatchObject(records);
});

it('fails the CRC on any flipped byte from the CRC on', () => {
  const batch = encodeBatch([{ value: 'v' }]);
  for (let at = 17; at < batch.length; at++) {
    batch[at] ^= 1;
    expect(hasValidCrc(batch, 0)).toBe(false);
    batch[at] ^= 1;
  }
  expect(protocol.crc32c(Buffer.from('123456789'))).toBe(0xe3069283);
});

it('walks whole batches and stops before one that is cut short anywhere', () => {
  const batch = encodeBatch([{ value: 'v' }]);
  for (let cut = 0; cut < batch.length; cut++) {
    const starts = [];
    const end = forEachBatch(Buffer.concat([batch, batch, batch.subarray(0, cut)]), (at) => starts.push(at));
    expect([...starts, end]).toEqual([0, batch.length, 2 * batch.length]);
  }
});

it('walks and reads damaged uncompressed batches with no failure but ProtocolError', async () => {
  const random = seeded(1);
  const original = Buffer.concat([
    batchOf('java abort'),
    encodeBatch([{ key: 'k', value: 'v', headers: [{ key: 'h', value: 'v' }] }]),
  ]);
  const failures = new Set();
  for (let i = 0; i < 50 * Number(process.env.FUZZ_ROUNDS ?? 40); i++) {
    const damaged = mutate(original, random);
    try {
      const starts = [];
      forEachBatch(damaged, (at) => starts.push(at));
      for (const at of starts)
        if (!controlType(damaged, at)) await decodeRecords(damaged.subarray(at), LIMIT);
    } catch (error) {
      failures.add(error instanceof ProtocolError ? 'ProtocolError' : error);
    }
  }
  expect([...failures]).toEqual(['ProtocolError']);
});
