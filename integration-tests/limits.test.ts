import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import {
  ApiVersions,
  ErrorCode,
  encodeBatch,
  encodeRequest,
  Fetch,
  ListOffsets,
  Metadata,
  Produce,
} from '@hedgerow/protocol';
import { runKcat } from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  type Hedgerow,
  type LogLine,
  startHedgerow,
  tempDir,
} from '@hedgerow/testkit/services';
import { entryOf, Follower, Ledger } from './support/ledger.js';
import { watchGrowth } from './support/metric-growth.js';
import { range } from './support/records.js';
import { wideFetch } from './support/wide-fetch.js';
import {
  FETCH_VERSION,
  fetchRequest,
  openSocket,
  WireClient,
  withWireClient,
} from './support/wire-client.js';

const MIB = 2 ** 20;
const BUDGET_BYTES = 64 * MIB;
const MAX_RESIDENT_BYTES = BUDGET_BYTES + 200 * MIB;
const SMALL_BUDGET = { 'reader.memory.max.bytes': BUDGET_BYTES };

const int32 = (value: number): Buffer => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
const framed = (body: Buffer): Buffer => Buffer.concat([int32(body.length), body]);

function frameOf(api, apiVersion: number, body): Buffer {
  return Buffer.concat(encodeRequest(api, { apiVersion, correlationId: 1, clientId: 'limits' }, body));
}

/** A client that writes whatever it is told to. */
async function openRaw(dev: Hedgerow) {
  const linesBefore = dev.logs().length; // An earlier client may have had the same port.
  const socket = await openSocket(dev.address);
  const client = `127.0.0.1:${socket.localPort}`;
  const closed = new Promise((resolve) => socket.once('close', resolve));
  const logs = (): LogLine[] =>
    dev
      .logs()
      .slice(linesBefore)
      .filter((line) => line.client === client);
  return { socket, closed, logs };
}

function expectWithinMemory(dev: Hedgerow): void {
  expect(dev.usage().peakResidentBytes / MIB).toBeLessThanOrEqual(MAX_RESIDENT_BYTES / MIB);
}

async function ask(wire: WireClient): Promise<number> {
  return (await wire.ask(ApiVersions, 0, {})).errorCode;
}

describe('a reader with a small budget and a consumer at work', () => {
  let dev: Hedgerow;
  let wire: WireClient;
  let ledger: Ledger;
  let bystander: Follower;

  beforeAll(async () => {
    dev = await startHedgerow('dev', { ...SMALL_BUDGET, 'reader.socket.stall.ms': 1500 });
    wire = await WireClient.connect(dev.address);
    ledger = await Ledger.create(wire);
    bystander = await Follower.start(dev.address, ledger);
  }, 180_000);

  afterEach(async () => {
    await ledger.append();
    await bystander.expectAll();
    expect(bystander.crashes).toBe(0);
    expectWithinMemory(dev);
  });

  afterAll(async () => {
    await bystander?.stop();
    wire?.close();
    await dev?.stop();
  });

  /** Checks that the connection is closed unanswered, and that one line is all that the process logs. */
  async function expectDropped(misbehave: (socket: Socket) => unknown, cause: string, reason: RegExp) {
    const linesBefore = dev.logs().length;
    const growth = await watchGrowth(dev);
    const { socket, closed, logs } = await openRaw(dev);

    misbehave(socket.resume());
    await closed;

    await eventually(() => logs().length > 0);
    await ledger.append(); // Time enough for a second line.
    expect(socket.bytesRead).toBe(0);
    expect(await growth('hedgerow_connections_dropped_total', { cause })).toBe(1);
    expect(dev.logs().slice(linesBefore)).toEqual([
      expect.objectContaining({ level: 'warn', cause, reason: expect.stringMatching(reason) }),
    ]);
    expect(logs()[0]).not.toHaveProperty('stack');
  }

  const fetchFrame = frameOf(Fetch, FETCH_VERSION.byName, fetchRequest('any', 0));
  const produceFrame = frameOf(Produce, 8, { acks: 1, timeoutMs: 1000, topicData: [] });
  const metadataFrame = frameOf(Metadata, 4, { topics: [{ name: 'any' }] });
  const cutShort = (frame: Buffer): Buffer => framed(frame.subarray(4, -3));

  it.each([
    ['garbage', framed(Buffer.alloc(64, 0x5a)), 'malformed', /is not offered/],
    ['an empty frame', int32(0), 'malformed', /0 bytes/],
    ['a negative size', Buffer.alloc(8, 0xff), 'malformed', /-1 bytes/],
    ['a TLS handshake', Buffer.from('16030100c8010000', 'hex'), 'malformed', /speaks TLS/],
    ['an HTTP request', Buffer.from('GET / HTTP/1.1\r\n\r\n'), 'limit', /request\.max\.bytes/],
    ['a frame a byte too large', int32(BUDGET_BYTES / 2 + 1), 'limit', /request\.max\.bytes is 33554432/],
    ['a Fetch that ends early', cutShort(fetchFrame), 'malformed', /./],
  ])('drops a client that sends %s', async (_, bytes, cause, reason) => {
    await expectDropped((socket) => socket.write(bytes), cause, reason);
  });

  it('logs a client that leaves in the middle of a frame', async () => {
    await expectDropped((socket) => socket.end(fetchFrame.subarray(0, -5)), 'malformed', /middle of a frame/);
  });

  it.each([
    ['Produce', produceFrame],
    ['Metadata', metadataFrame],
  ])('drops a client once the broker has refused its malformed %s', async (_, frame) => {
    const { socket, closed, logs } = await openRaw(dev);

    socket.resume().write(cutShort(frame));
    await closed;

    expect(socket.bytesRead).toBe(0);
    await eventually(() => expect(logs()).toEqual([expect.objectContaining({ cause: 'broker' })]));
  });

  it('drops a client that trickles a frame, though bytes keep coming', async () => {
    const trickle = (socket: Socket): void => {
      socket.write(Buffer.concat([int32(10_000), fetchFrame.subarray(4)]));
      const drip = setInterval(() => socket.write('x'), 50);
      socket.once('close', () => clearInterval(drip));
    };
    await expectDropped(trickle, 'stalled', /reader\.socket\.stall\.ms/);
  });

  it('drops clients that claim more than the budget for frames that never come', async () => {
    const start = Buffer.concat([int32(BUDGET_BYTES / 2), produceFrame.subarray(4)]);
    const hoarders = await Promise.all(range(0, 3).map(() => openRaw(dev)));

    for (const { socket } of hoarders) socket.resume().write(start);
    await Promise.race(hoarders.map(({ closed }) => closed)); // By now the others are ahead of this producer.
    await ledger.append({ count: 4, valueBytes: MIB });

    for (const { closed, logs } of hoarders) {
      await closed;
      await eventually(() => expect(logs()).toEqual([expect.objectContaining({ cause: 'stalled' })]));
    }
  });

  it('drops clients that never read, frees what they pinned, and serves the same records to one that does', async () => {
    const backlog = await Ledger.create(wire);
    for (let batch = 0; batch < 24; batch++) await backlog.append({ count: 4, valueBytes: MIB });
    const deaf = await Promise.all(range(0, 8).map(() => openRaw(dev)));

    for (const [index, { socket }] of deaf.entries()) {
      const frame = frameOf(Fetch, FETCH_VERSION.byName, fetchRequest(backlog.topic, index * 12));
      socket.pause().write(Buffer.concat(range(0, 100).map(() => frame)));
    }
    const { records } = await wire.fetchRange(backlog.topic, 0, backlog.entries[0].length);

    expect(records.map(entryOf)).toEqual(backlog.entries[0]);
    for (const { socket, logs } of deaf) {
      await eventually(() =>
        expect(logs()).toEqual([
          expect.objectContaining({ cause: 'stalled', reason: expect.stringMatching(/stopped reading/) }),
        ]),
      );
      socket.destroy();
    }
    await eventually(async () => {
      const metrics = await dev.metrics();
      // The rest is the streams and the request of the consumer at work.
      const restBytes =
        metrics.sum('hedgerow_memory_bytes', { kind: 'used' }) - metrics.sum('hedgerow_held_bytes');
      expect([restBytes >= 0, restBytes < 16_384]).toEqual([true, true]);
    });
  });
});

describe('twenty large producers under a small budget', () => {
  let dev: Hedgerow;

  afterAll(() => dev?.stop());

  it('are all served, though their frames together are twice the budget', async () => {
    dev = await startHedgerow('dev', SMALL_BUDGET);
    const value = randomBytes(7 * MIB);
    const batch = encodeBatch([{ value }]);
    const wires = await Promise.all(range(0, 20).map(() => WireClient.connect(dev.address)));
    await wires[0].createTopic('large', wires.length);

    await Promise.all(wires.map((wire, partition) => wire.produce('large', batch, partition)));
    expectWithinMemory(dev);

    const fetched = await Promise.all(wires.map((wire, partition) => wire.fetch('large', 0, { partition })));
    expect(fetched.map(({ records }) => records[0]?.value?.equals(value))).toEqual(wires.map(() => true));
    expectWithinMemory(dev);
  }, 180_000);
});

describe.each([
  {
    api: Fetch,
    version: FETCH_VERSION.byName,
    requestFor: (count: number) => {
      const partitions = range(0, count).map((partition) => ({
        partition,
        fetchOffset: 0n,
        partitionMaxBytes: 1,
      }));
      return { maxWaitMs: 0, minBytes: 1, topics: [{ topic: 'wide', partitions }] };
    },
  },
  {
    api: ListOffsets,
    version: 5,
    requestFor: (count: number) => {
      const partitions = range(0, count).map((partitionIndex) => ({ partitionIndex, timestamp: -1n }));
      return { topics: [{ name: 'wide', partitions }] };
    },
  },
])('$api.name with many partitions under a small budget', ({ api, version, requestFor }) => {
  let dev: Hedgerow;

  beforeAll(async () => {
    dev = await startHedgerow('dev', SMALL_BUDGET);
  }, 180_000);

  afterAll(() => dev?.stop());

  /** Gives the limit that the refusal names. */
  async function expectRefused(count: number): Promise<number> {
    const { socket, closed, logs } = await openRaw(dev);
    socket.resume().write(frameOf(api, version, requestFor(count)));
    await closed;
    await eventually(() => logs().length > 0);
    const stated = /reader\.request\.max\.partitions is (\d+)/;
    expect(logs()).toEqual([
      expect.objectContaining({ cause: 'limit', reason: expect.stringMatching(stated) }),
    ]);
    return Number(String(logs()[0].reason).match(stated)?.[1]);
  }

  it('is refused past the limit, and answered at it for ten clients at once', async () => {
    const limit = await expectRefused(250_000);
    await expectRefused(limit + 1);
    const wires = await Promise.all(range(0, 10).map(() => WireClient.connect(dev.address)));
    await wires[0].createTopic('wide');

    const request = requestFor(limit);
    for (const body of await Promise.all(wires.map((wire) => wire.ask(api, version, request)))) {
      expect((body.responses ?? body.topics)[0].partitions).toHaveLength(limit);
    }

    expect(limit).toBeGreaterThanOrEqual(4000);
    expectWithinMemory(dev);
    for (const wire of wires) wire.close();
  });
});

describe('a search by time under a small budget', () => {
  const PARTITIONS = range(0, 32);
  let dev: Hedgerow;
  let wire: WireClient;

  beforeAll(async () => {
    dev = await startHedgerow('dev', SMALL_BUDGET);
    wire = await WireClient.connect(dev.address);
  }, 180_000);

  afterAll(async () => {
    wire?.close();
    await dev?.stop();
  });

  /** Each partition gets a few kilobytes that expand to `mebibytes`. Record N is at time 1000 + N. */
  async function fill(topic: string, mebibytes: number): Promise<void> {
    const value = Buffer.alloc(MIB);
    const records = range(0, mebibytes).map((index) => ({ value, timestamp: BigInt(1000 + index) }));
    const batch = encodeBatch(records, { gzip: true });
    await wire.createTopic(topic, PARTITIONS.length);
    await Promise.all(PARTITIONS.map((partition) => wire.produce(topic, batch, partition)));
  }

  it('is exact in many large batches at once', async () => {
    await fill('large', 7);

    expect(await wire.listOffsets('large', 1005, PARTITIONS)).toEqual(
      PARTITIONS.map(() => ({ errorCode: ErrorCode.NONE, offset: 5, timestamp: 1005 })),
    );
    expectWithinMemory(dev);
  });

  it('refuses batches that expand past the limit, and logs why', async () => {
    await fill('bombs', 80);

    expect(await wire.listOffsets('bombs', 1079, PARTITIONS)).toEqual(
      PARTITIONS.map(() => ({ errorCode: ErrorCode.KAFKA_STORAGE_ERROR, offset: -1, timestamp: -1 })),
    );
    await eventually(() => expect(dev.stderr()).toContain('reader.decompressed.max.bytes'));
    expectWithinMemory(dev);
  });

  describeWith(['kcat'], 'in batches from kcat', () => {
    it.each(['snappy', 'lz4', 'zstd'])('refuses %s that expands past the limit', async (codec) => {
      const args = ['-b', dev.address, '-P', '-t', codec, '-z', codec, '-X', 'message.max.bytes=100000000'];
      const file = join(tempDir('bomb'), 'zeros');
      writeFileSync(file, Buffer.alloc(80 * MIB));
      expect(await runKcat([...args, file])).toMatchObject({ code: 0 });
      rmSync(file);

      const answers = await Promise.all(
        range(0, 8).map(() => withWireClient(dev.address, (searcher) => searcher.listOffset(codec, 0))),
      );

      expect(answers.map(({ errorCode }) => errorCode)).toEqual(Array(8).fill(ErrorCode.KAFKA_STORAGE_ERROR));
      expectWithinMemory(dev);
    });
  });
});

describe('connections', () => {
  let dev: Hedgerow;
  let wires: WireClient[] = [];

  const open = async (count: number): Promise<WireClient[]> => {
    const opened = await Promise.all(range(0, count).map(() => WireClient.connect(dev.address)));
    wires.push(...opened);
    return opened;
  };
  const openCount = async (): Promise<number> => (await dev.metrics()).sum('hedgerow_connections');

  afterEach(async () => {
    for (const wire of wires) wire.close();
    wires = [];
    await dev?.stop();
  });

  it('past the limit are refused, until one of the others leaves', async () => {
    dev = await startHedgerow('dev', { ...SMALL_BUDGET, 'reader.max.connections': 5 });
    const admitted = await open(5);
    await Promise.all(admitted.map(ask));

    const [extra] = await open(1);
    await expect(ask(extra)).rejects.toThrow();
    await eventually(() =>
      expect(dev.logs()).toEqual([expect.objectContaining({ reason: 'reader.max.connections is 5' })]),
    );
    expect(await Promise.all(admitted.map(ask))).toEqual([0, 0, 0, 0, 0]);

    admitted[0].close();
    await eventually(async () => (await openCount()) === 4);
    expect(await ask((await open(1))[0])).toBe(ErrorCode.NONE);
  });

  it('are closed when idle, but not while they wait for records', async () => {
    dev = await startHedgerow('dev', { ...SMALL_BUDGET, 'reader.connections.max.idle.ms': 1500 });
    const [polling] = await open(1);
    await polling.createTopic('quiet');
    const [silent, finished] = await open(2);
    await ask(finished);

    while (!silent.connection.isClosed || !finished.connection.isClosed) {
      expect(await polling.fetch('quiet', 0, { maxWaitMs: 10_000 })).toMatchObject({ errorCode: 0 });
    }

    expect(await ask(polling)).toBe(ErrorCode.NONE);
    expect((await dev.metrics()).sum('hedgerow_connections_dropped_total', { cause: 'idle' })).toBe(2);
  });

  it('keep within the memory promise when hundreds each fetch 1,000 partitions, and all are answered', async () => {
    dev = await startHedgerow('dev', SMALL_BUDGET);
    await (await open(1))[0].createTopic('wide', 1000);
    const request = wideFetch('wide', 1000, 0);

    const widths = await Promise.all(
      (await open(300)).map(
        async (wire) => (await wire.ask(Fetch, FETCH_VERSION.byName, request)).responses[0].partitions.length,
      ),
    );

    expect(new Set(widths)).toEqual(new Set([1000]));
    const metrics = await dev.metrics();
    expect(metrics.sum('hedgerow_sessions_evicted_total')).toBeGreaterThan(0);
    expect(metrics.sum('hedgerow_connections_dropped_total')).toBe(0);
    expectWithinMemory(dev);
  }, 120_000);

  // In `dev` a client takes three descriptors: its own socket, and both ends of the one to the broker.
  const fileLimit = Number(execFileSync('sh', ['-c', 'ulimit -Hn'], { encoding: 'utf8' }));
  const hasFiles = !(fileLimit < 15_500) || process.env.HEDGEROW_REQUIRE_SERVICES === '1';
  if (!hasFiles) process.stderr.write(`\nSKIPPED 5,000 connections: the file limit is ${fileLimit}\n`);

  (hasFiles ? it : it.skip)(
    'are held by the five thousand, and each is served a record',
    async () => {
      dev = await startHedgerow('dev', SMALL_BUDGET);
      const ledger = await Ledger.create((await open(1))[0]);
      await ledger.append({ count: 1 });

      const entries = new Set<string>();
      for (let wave = 0; wave < 20; wave++) {
        const answers = await Promise.all((await open(250)).map((wire) => wire.fetch(ledger.topic, 0)));
        for (const { records } of answers) entries.add(records.map(entryOf).join());
      }

      expect([...entries]).toEqual(ledger.entries[0]);
      expect(await openCount()).toBe(5001);
      expect(dev.logs().filter(({ level }) => level !== 'info')).toEqual([]);
      expectWithinMemory(dev);
      for (const wire of wires) wire.close();
      await eventually(async () => (await openCount()) === 0);
    },
    180_000,
  );
});
