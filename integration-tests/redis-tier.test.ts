import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { createPrometheusMeter } from '@hedgerow/metrics';
import { MemoryBudget } from '@hedgerow/runtime';
import { openSharedCache } from '@hedgerow/shared-cache';
import { ManualClock } from '@hedgerow/testkit/fakes';
import {
  createCertificates,
  describeWith,
  eventually,
  type RedisServer,
  startRedis,
  startRedisCluster,
} from '@hedgerow/testkit/services';

const MIB = 1024 * 1024;
const PASSWORD = 'p@ss:w/rd%';
const DATA = randomBytes(16 * MIB);
const opened = [];

const newBlock = (bytes = MIB) => ({ objectKey: randomUUID(), range: { start: 64, end: 64 + bytes } });
const bytesOf = ({ range }) => DATA.subarray(0, range.end - range.start);

/** Its clock moves only when the test says, so a slow machine trips no timeout. */
async function openReader(settings, { namespace = 'bucket', budget = 256 * MIB } = {}) {
  const clock = new ManualClock();
  const logs = [];
  const log = (level) => (fields, message) => logs.push(`${level} ${message} ${JSON.stringify(fields)}`);
  const logger = { debug: log('debug'), info: log('info'), warn: log('warn'), error: log('error') };
  const memory = new MemoryBudget(budget);
  const { meter, scrape } = createPrometheusMeter();
  const cache = await openSharedCache(
    {
      cluster: false,
      tls: null,
      keyPrefix: 'h',
      ttlMs: 60_000,
      timeoutMs: 250,
      maxBytesInFlight: 32 * MIB,
      ...settings,
    },
    { namespace, clock, logger, memory, telemetry: { meter, tracer: null } },
  );
  opened.push(cache);
  async function metric(name, label = '') {
    const lines = (await scrape()).split('\n');
    const line = lines.find(
      (each) => each.startsWith(`hedgerow_shared_cache_${name}`) && each.includes(label),
    );
    return Number(line?.split(' ').at(-1) ?? 0);
  }
  async function lookup(block, patienceMs = 900, signal = new AbortController().signal) {
    const parts = await cache.lookup(block, patienceMs, signal);
    return parts && (Buffer.concat(parts).equals(bytesOf(block)) ? 'its bytes' : 'other bytes');
  }
  async function store(block) {
    cache.publish(block, bytesOf(block));
    await eventually(() => memory.usedBytes === 0);
    return block;
  }
  /** The clock stands still while a probe is in flight, or a slow machine would time it out. */
  const recover = () =>
    eventually(async () => {
      const after = jest.spyOn(clock, 'after');
      await clock.advance(1000);
      await eventually(() => after.mock.calls.some(([delayMs]) => delayMs === 1000));
      after.mockRestore();
      return (await metric('available')) === 1;
    });
  return { cache, clock, memory, logs, metric, lookup, store, recover };
}

const levels = (logs) => logs.map((line) => line.split(' ')[0]);

afterEach(() => {
  for (const cache of opened.splice(0)) cache.close();
});

const single = (server) => async () => {
  const node = await startRedis({ server, password: PASSWORD });
  return { nodes: [node], url: node.url, stop: () => node.stop() };
};

describeWith(['redis'], 'the shared tier on Redis', () => tierContract(single('redis'), false));
describeWith(['valkey'], 'the shared tier on Valkey', () => tierContract(single('valkey'), false));
describeWith(['redis'], 'the shared tier on a Redis Cluster', () =>
  tierContract(() => startRedisCluster({ password: PASSWORD }), true),
);

function tierContract(start, cluster) {
  let redis: { nodes: RedisServer[]; url: string; stop: () => Promise<void> };
  const reader = (options = {}, settings = {}) =>
    openReader({ url: redis.url, cluster, ...settings }, options);
  const everywhere = (...command) => Promise.all(redis.nodes.map((node) => node.call(...command)));
  const keys = async (pattern) => (await everywhere('KEYS', pattern)).flat().sort();
  /** Runs on the one node that holds chunks. */
  async function onHolder(...command) {
    const index = (await everywhere('KEYS', '*:0')).findIndex((held) => held.length > 0);
    return redis.nodes[index].call(...command);
  }
  /** Resolves once `lookup` has been told that the lease is taken, and is waiting. */
  async function waiting(waiter, block, ...rest) {
    const after = jest.spyOn(waiter.clock, 'after');
    const result = waiter.lookup(block, ...rest);
    await eventually(() => after.mock.calls.some(([delayMs]) => delayMs === 20));
    after.mockRestore();
    return { result };
  }
  async function holdLease(holder, block) {
    expect(await holder.lookup(block)).toBeNull();
    for (const node of redis.nodes) {
      // Leases run on Redis's own clock, and must outlast a slow machine.
      for (const key of await node.call('KEYS', '*:lease')) await node.call('PEXPIRE', key, 60_000);
    }
  }

  beforeAll(async () => {
    redis = await start();
  });
  afterAll(() => redis?.stop());
  beforeEach(() => everywhere('FLUSHALL'));

  it.each([1, 256 * 1024, MIB + 1, 16 * MIB])('gives another reader a block of %d bytes', async (bytes) => {
    const [first, second, block] = [await reader(), await reader(), newBlock(bytes)];
    expect(await first.lookup(block)).toBeNull();
    await first.store(block);
    expect(await second.lookup(block)).toBe('its bytes');
    expect(await first.metric('bytes', 'written')).toBe(bytes);
    expect(await second.metric('bytes', 'read')).toBe(bytes);
    expect(second.memory.usedBytes).toBe(0);
  });

  it('stores bounded chunks and leases, all of which expire', async () => {
    const first = await reader();
    await first.store(newBlock());
    const chunks = await keys('h:*');
    expect(chunks).toHaveLength(4);
    for (const key of chunks) {
      expect(await onHolder('STRLEN', key)).toBe(256 * 1024 + 4);
      expect(await onHolder('PTTL', key)).toBeGreaterThan(0);
    }
    const [second, block] = [await reader(), newBlock()];
    await first.lookup(block, 0);
    await eventually(async () => (await keys('*:lease')).length === 0);
    expect(await second.lookup(block)).toBeNull();
  });

  it('copies a block before publish returns', async () => {
    const [first, block] = [await reader(), newBlock(4 * MIB)];
    const bytes = Buffer.from(bytesOf(block));
    first.cache.publish(block, bytes);
    bytes.fill(0);
    await eventually(() => first.memory.usedBytes === 0);
    expect(await first.lookup(block)).toBe('its bytes');
  });

  it('keeps stores and ranges apart', async () => {
    const [first, other] = [await reader(), await reader({ namespace: 'another bucket' })];
    const block = await first.store(newBlock());
    expect(await other.lookup(block)).toBeNull();
    expect(await first.lookup({ ...block, range: { start: 0, end: MIB } })).toBeNull();
  });

  it('wakes waiters as soon as the block lands, without their polling', async () => {
    const [holder, block] = [await reader(), newBlock()];
    const waiters = [await reader(), await reader(), await reader()];
    await holdLease(holder, block);
    const lookups = await Promise.all(waiters.map((waiter) => waiting(waiter, block)));
    await holder.store(block);
    expect(await Promise.all(lookups.map(({ result }) => result))).toEqual(Array(3).fill('its bytes'));
    expect(await waiters[0].metric('lookups', 'waited_hit')).toBe(1);
  });

  it('passes an abandoned lease to a waiter, and lets only its holder end it', async () => {
    const [holder, waiter, stranger, block] = [await reader(), await reader(), await reader(), newBlock()];
    await holdLease(holder, block);
    stranger.cache.abandon(block);
    await stranger.cache.ping();
    const { result } = await waiting(waiter, block);
    holder.cache.abandon(block);
    expect(await result).toBeNull();
    expect(await waiter.metric('lookups', 'miss')).toBe(1);
  });

  it('waits for a dead leaseholder only as long as its patience', async () => {
    const [holder, waiter, block] = [await reader(), await reader(), newBlock()];
    await holdLease(holder, block);
    holder.cache.close();
    const { result } = await waiting(waiter, block, 20);
    await waiter.clock.advance(20);
    expect(await result).toBeNull();
    expect(await waiter.metric('lookups', 'wait_expired')).toBe(1);
  });

  it('stops waiting on abort, and leaves no timer once closed', async () => {
    const [holder, waiter, block] = [await reader(), await reader(), newBlock()];
    const controller = new AbortController();
    await holdLease(holder, block);
    const { result } = await waiting(waiter, block, 900, controller.signal);
    controller.abort();
    expect(await result).toBeNull();
    waiter.cache.close();
    await waiter.clock.advance(20);
    expect(waiter.clock.pendingTimers).toBe(0);
  });

  it.each([
    ['a changed byte', ([key]) => [['BITFIELD', key, 'INCRBY', 'u8', 8000, 1]]],
    ['a cut chunk', ([, key]) => [['SET', key, 'abc']]],
    ['a grown chunk', ([, key]) => [['APPEND', key, 'x']]],
    ['a chunk in the wrong place', ([first, second]) => [['COPY', first, second, 'REPLACE']]],
    ['an evicted chunk', ([, , key]) => [['DEL', key]]],
    [
      'a key of another type',
      ([, key]) => [
        ['DEL', key],
        ['LPUSH', key, 'x'],
      ],
    ],
    ['a flush', () => [['FLUSHALL']]],
  ])('treats %s as a miss, and heals', async (_damage, commands) => {
    const first = await reader();
    const block = await first.store(newBlock());
    for (const command of commands(await keys('h:*'))) await onHolder(...command);
    expect(await first.lookup(block)).toBeNull();
    await first.store(block);
    expect(await first.lookup(block)).toBe('its bytes');
    expect(levels(first.logs)).toEqual(['info']);
  });

  it('discards a block, even one that is still being written', async () => {
    const first = await reader();
    const [stored, underway] = [await first.store(newBlock()), newBlock(8 * MIB)];
    first.cache.discard(stored);
    first.cache.publish(underway, bytesOf(underway));
    first.cache.discard(underway);
    await eventually(() => first.memory.usedBytes === 0);
    await first.cache.ping();
    expect(await keys('h:*')).toEqual([]);
  });

  it('skips what does not fit in flight or in the memory budget', async () => {
    const [capped, poor] = [await reader({}, { maxBytesInFlight: 2 * MIB }), await reader({ budget: MIB })];
    const blocks = [newBlock(), newBlock(), newBlock()];
    for (const block of blocks) capped.cache.publish(block, bytesOf(block));
    await eventually(async () => (await capped.metric('publishes', 'stored')) === 2);
    expect(await capped.metric('publishes', 'no_room')).toBe(1);
    expect(await poor.lookup(blocks[0])).toBeNull();
    expect(await poor.metric('lookups', 'no_room')).toBe(1);
  });

  it('still serves hits when full, and says so once', async () => {
    const first = await reader();
    const held = await first.store(newBlock());
    await everywhere('CONFIG', 'SET', 'maxmemory', 1);
    try {
      for (let round = 0; round < 3; round++) {
        const block = newBlock();
        if (round > 0) expect(await first.lookup(block)).toBeNull();
        await first.store(block);
        await first.cache.ping(); // Nothing may be in flight when the clock jumps.
        await first.clock.advance(1000);
        await first.cache.ping();
      }
      expect(await first.lookup(held)).toBe('its bytes');
      expect(levels(first.logs)).toEqual(['info', 'warn']);
      expect(await first.metric('publishes', 'full')).toBe(3);
    } finally {
      await everywhere('CONFIG', 'SET', 'maxmemory', 0);
    }
  });

  it('stops waiting on a frozen server, frees all memory, then skips it until it thaws', async () => {
    const first = await reader();
    const block = await first.store(newBlock());
    await Promise.all(redis.nodes.map((node) => node.freeze()));
    try {
      const lookup = first.lookup(block);
      for (let count = 0; count < 100; count++)
        first.cache.publish(newBlock(4 * MIB), DATA.subarray(0, 4 * MIB));
      expect(await first.metric('in_flight')).toBe(32 * MIB);
      await first.clock.advance(260);
      expect(await lookup).toBeNull();
      expect(first.memory.usedBytes).toBe(0);
      await first.clock.advance(10_000);
      expect(await first.lookup(block)).toBeNull();
      expect(await first.metric('available')).toBe(0);
    } finally {
      await Promise.all(redis.nodes.map((node) => node.thaw()));
    }
    await first.recover();
    expect(await first.lookup(block)).toBe('its bytes');
    expect(levels(first.logs)).toEqual(['info', 'warn', 'info']);
  });

  it('gives up a lookup within a second, however long the command timeout', async () => {
    const first = await reader({}, { timeoutMs: 60_000 });
    await Promise.all(redis.nodes.map((node) => node.freeze()));
    const lookup = first.lookup(newBlock(), Number.POSITIVE_INFINITY);
    await first.clock.advance(950);
    await Promise.all(redis.nodes.map((node) => node.thaw()));
    expect(await lookup).toBeNull();
    expect(await first.metric('lookups', 'wait_expired')).toBe(1);
  });

  it('names a wrong password without showing it', async () => {
    const first = await reader({}, { url: redis.url.replace('p%40ss', 'hunter2') });
    await expect(first.cache.ping()).rejects.toThrow(/WRONGPASS.*reader\.redis\.url/);
    expect(levels(first.logs)).toEqual(['warn']);
    expect(first.logs[0]).not.toContain('hunter2');
  });

  it('says so when reader.redis.cluster is wrong', async () => {
    const first = await reader({}, { cluster: !cluster });
    await expect(first.cache.ping()).rejects.toThrow(`set reader.redis.cluster=${cluster}`);
  });

  it('works for a user with only the documented rights, and names a missing one', async () => {
    const commands =
      'ping exists get getrange set pttl unlink eval publish subscribe cluster|slots cluster|info asking';
    await everywhere(
      'ACL',
      'SETUSER',
      'limited',
      'on',
      '>pw',
      '~h:*',
      '&h:*',
      ...commands.split(' ').map((name) => `+${name}`),
    );
    const first = await reader({}, { url: `redis://limited:pw@127.0.0.1:${redis.nodes[0].port}` });
    expect(await first.lookup(await first.store(newBlock()))).toBe('its bytes');
    await everywhere('ACL', 'SETUSER', 'limited', '-getrange');
    await expect(first.cache.ping()).rejects.toThrow(/NOPERM.*getrange/);
  });

  it('rides out a crash, and starts while a server is down', async () => {
    const [early, node] = [await reader(), redis.nodes.at(-1)];
    await node.kill();
    const late = await reader();
    for (const each of [early, late]) {
      await expect(each.cache.ping()).rejects.toThrow(/Redis at 127\.0\.0\.1/);
      expect(await each.lookup(await each.store(newBlock()))).toBeNull();
    }
    await expect(late.cache.ping()).rejects.toThrow('ECONNREFUSED');
    await node.restart();
    await Promise.all([early.recover(), late.recover()]);
    for (let count = 0; count < 30; count++) {
      expect(await late.lookup(await early.store(newBlock(100)))).toBe('its bytes');
    }
    expect(levels(late.logs)).toEqual(['warn', 'info']);
  });
}

describeWith(['redis'], 'the shared tier under bulk traffic', () => {
  it('settles a lease while a block’s bytes are stuck on the wire', async () => {
    const redis = await startRedis();
    const stuck = [];
    // Passes each connection on until Redis starts to send a chunk through it.
    const proxy = createServer((client) => {
      const server = connect(redis.port, '127.0.0.1');
      pipeline(client, server, () => client.destroy());
      server.on('data', (data) => {
        if (data.length < 1024 && !stuck.includes(server)) client.write(data);
        else stuck.push(server);
      });
    });
    try {
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      const block = await (await openReader({ url: redis.url })).store(newBlock());
      const reader = await openReader({ url: `redis://127.0.0.1:${proxy.address().port}` });
      void reader.lookup(block);
      await eventually(() => stuck.length > 0);
      expect(await reader.lookup(newBlock())).toBeNull();
      expect(await reader.metric('lookups', 'miss')).toBe(1);
    } finally {
      proxy.close();
      await redis.stop();
    }
  });
});

describeWith(['redis'], 'the shared tier over TLS', () => {
  it.each([
    ['one node', startRedis, false],
    ['a cluster', startRedisCluster, true],
  ])('trusts the authority that it was last given and no other, on %s', async (_name, start, cluster) => {
    const certificates = await createCertificates();
    const redis = await start({ tls: certificates });
    try {
      const url = redis.url.replace('127.0.0.1', cluster ? '127.0.0.1' : 'localhost');
      const trusting = (material) => openReader({ url, cluster, tls: { material, verifyHostname: true } });
      const first = await trusting({ ca: [certificates.ca] });
      expect(await first.lookup(await first.store(newBlock()))).toBe('its bytes');
      const doubting = await trusting({});
      await expect(doubting.cache.ping()).rejects.toThrow('certificate');
      doubting.cache.useTls({ material: { ca: [certificates.ca] }, verifyHostname: true });
      await expect(doubting.cache.ping()).resolves.toBeUndefined();
    } finally {
      await redis.stop();
    }
  });
});

describeWith(['redis'], 'the shared tier on a cluster that changes', () => {
  it.each(['yes', 'no'])(
    'is skipped, without flapping, while a primary answers but refuses keys (full coverage: %s)',
    async (required) => {
      const cluster = await startRedisCluster({ settings: { 'cluster-require-full-coverage': required } });
      try {
        const last = cluster.nodes.at(-1);
        await last.call('CLUSTER', 'DELSLOTS', 16_383);
        const first = await openReader({ url: cluster.url, cluster: true });
        for (let count = 0; count < 5; count++) {
          await expect(first.cache.ping()).rejects.toThrow('does not serve every slot');
        }
        await last.call('CLUSTER', 'ADDSLOTS', 16_383);
        await first.recover();
        expect(await first.lookup(await first.store(newBlock()))).toBe('its bytes');
        expect(levels(first.logs)).toEqual(['warn', 'info']);
      } finally {
        await cluster.stop();
      }
    },
  );

  it("carries on through the other nodes once the URL's node has left", async () => {
    const cluster = await startRedisCluster();
    try {
      const [leaving, heir, other] = cluster.nodes;
      const first = await openReader({ url: cluster.url, cluster: true });
      const leavingId = await leaving.call('CLUSTER', 'MYID');
      await leaving.kill();
      await eventually(async () => (await first.metric('available')) === 0);
      for (const node of [heir, other]) await node.call('CLUSTER', 'FORGET', leavingId);
      await heir.call('CLUSTER', 'ADDSLOTSRANGE', 0, 5460);
      for (const node of [heir, other]) {
        await eventually(async () => String(await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok'));
      }
      await first.recover();
      for (let count = 0; count < 10; count++) {
        expect(await first.lookup(await first.store(newBlock(100)))).toBe('its bytes');
      }
    } finally {
      await cluster.stop();
    }
  });
});
