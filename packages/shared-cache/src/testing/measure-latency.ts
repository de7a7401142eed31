// How long a 1 MiB hit takes, and how soon a waiting reader has a block once another publishes it.
import { randomBytes } from 'node:crypto';
import { MemoryBudget, silentLogger, sleep, systemClock } from '@hedgerow/runtime';
import { startRedis } from '@hedgerow/testkit/services';
import { openSharedCache } from '../shared-cache.js';

const MIB = 1024 * 1024;
const data = randomBytes(16 * MIB);
const block = (objectKey, end) => ({ objectKey, range: { start: 0, end } });
const redis = await startRedis();
const open = () =>
  openSharedCache(
    {
      url: redis.url,
      cluster: false,
      tls: null,
      keyPrefix: 'h',
      ttlMs: 60_000,
      timeoutMs: 250,
      maxBytesInFlight: 64 * MIB,
    },
    { namespace: 'bucket', clock: systemClock, logger: silentLogger, memory: new MemoryBudget(512 * MIB) },
  );
const [first, second] = [await open(), await open()];
const lookup = (cache, id) => cache.lookup(id, 500, new AbortController().signal);

async function timeHit(start) {
  const startedAt = performance.now();
  if (!(await start())) throw new Error('Expected a hit');
  return performance.now() - startedAt;
}

async function report(name, count, sample) {
  const times = [];
  for (let index = 0; index < count; index++) times.push(await sample(index));
  const at = (share) => times.toSorted((a, b) => a - b)[Math.floor(share * count)].toFixed(2);
  console.log(`${name}: p50 ${at(0.5)} ms, p99 ${at(0.99)} ms, of ${count}`);
}

try {
  const [small, large] = [block('small', MIB), block('large', 16 * MIB)];
  first.publish(small, data.subarray(0, MIB));
  first.publish(large, data);
  await sleep(systemClock, 500);
  await report('1 MiB hit', 3000, () => timeHit(() => lookup(second, small)));
  await report('1 KiB block, from publish to a waiter', 300, async (index) => {
    const id = block(`waited-${index}`, 1024);
    await lookup(first, id);
    const waiting = lookup(second, id);
    await sleep(systemClock, 5);
    first.publish(id, data.subarray(0, 1024));
    return timeHit(() => waiting);
  });
  let loading = true;
  const load = (async () => {
    while (loading) await lookup(second, large);
  })();
  await report('Lease, during 16 MiB hits', 1000, (index) =>
    timeHit(async () => (await lookup(second, block(`absent-${index}`, MIB))) === null),
  );
  loading = false;
  await load;
} finally {
  first.close();
  second.close();
  await redis.stop();
}
