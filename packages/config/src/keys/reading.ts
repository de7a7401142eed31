import { boolean, int, long, MIB, orEmpty, url } from '../value-types.js';
import type { KeyGroup } from './key.js';

export const HEDGE_KEYS = {
  'inkless.fetch.hedge.ttfb.threshold.ms': {
    type: long(0),
    defaultNote: 'adaptive',
    inkless: 0,
    reloads: true,
    doc: 'Hedge a read that has no first byte after this long. 0 is off.',
  },
  'inkless.fetch.hedge.total.time.threshold.ms': {
    type: long(0),
    defaultNote: 'adaptive',
    inkless: 0,
    reloads: true,
    doc: 'Hedge a read that is unfinished after this long. 0 is off. With both on, it must exceed the first-byte threshold.',
  },
  'reader.hedge.budget.percent': {
    type: int(0, 100),
    default: 5,
    defaultNote: '100 when a threshold is set',
    reloads: true,
    doc: 'The most hedges per 100 reads, short bursts aside. If this is unset, up to 10 reads a second of new objects are also hedged at once.',
  },
  'reader.retry.budget.percent': {
    type: int(0, 100),
    default: 10,
    reloads: true,
    doc: 'The most retries per 100 reads.',
  },
  'reader.store.read.timeout.ms': {
    type: int(1),
    default: 10_000,
    defaultNote: '`inkless.storage.s3.api.call.timeout` if set, and at least a set attempt timeout',
    doc: 'How long a whole read may take, with its hedge and retries.',
  },
  'reader.store.attempt.timeout.ms': {
    type: int(1),
    default: 4000,
    defaultNote: '`inkless.storage.s3.api.call.attempt.timeout` if set',
    doc: 'How long each request within a read may take.',
  },
} satisfies KeyGroup;

export const HOT_PATH_KEYS = {
  'inkless.fetch.data.thread.pool.size': {
    type: int(1),
    default: 64,
    inkless: 32,
    doc: 'How many hot reads may run at once.',
  },
  'inkless.consume.cache.block.bytes': {
    type: int(1),
    default: 16 * MIB,
    defaultNote: 'at most an eighth of the memory budget',
    doc: 'Hot reads are aligned blocks of this size. An error if set above a quarter of the memory budget.',
  },
  'inkless.consume.cache.max.count': {
    type: long(1),
    defaultNote: 'only the memory budget',
    inkless: 1000,
    reloads: true,
    doc: 'The most blocks in the cache.',
  },
  'inkless.consume.cache.max.bytes': {
    type: long(0),
    default: 0,
    reloads: true,
    doc: 'The most bytes in the cache. Above 0, it replaces the count.',
  },
  'inkless.consume.cache.expiration.lifespan.sec': {
    type: int(10),
    default: 60,
    doc: 'How long a block stays cached.',
  },
  'inkless.consume.cache.expiration.max.idle.sec': {
    type: int(-1),
    default: -1,
    doc: 'How long an unread block stays cached. -1 is off.',
  },
} satisfies KeyGroup;

export const COLD_PATH_KEYS = {
  'inkless.fetch.lagging.consumer.thread.pool.size': {
    type: int(0),
    default: 64,
    inkless: 16,
    doc: 'How many cold reads may run at once. 0 sends everything down the hot path.',
  },
  'inkless.fetch.lagging.consumer.threshold.ms': {
    type: long(-1),
    default: -1,
    doc: 'The age at which records become cold. It must be at least the cache lifespan, or -1 to equal it.',
  },
  'inkless.fetch.lagging.consumer.request.rate.limit': {
    type: int(0, 10_000),
    default: 0,
    inkless: 200,
    reloads: true,
    doc: 'The most cold GETs a second. 0 is no limit.',
  },
  'reader.cold.sharing.enabled': {
    type: boolean,
    default: true,
    doc: 'Lets consumers that want the same cold object share one read.',
  },
} satisfies KeyGroup;

export const FETCH_KEYS = {
  'reader.read.ahead.max.bytes': {
    type: long(0),
    default: 128 * MIB,
    reloads: true,
    doc: 'How far to read ahead of one consumer connection. 0 is off.',
  },
  'reader.straggler.wait.ms': {
    type: int(-1),
    default: 5,
    reloads: true,
    doc: 'How long a fetch that has something to send waits for its other reads. -1 waits for every read.',
  },
  'reader.poll.interval.ms': {
    type: int(1),
    default: 10,
    doc: 'How often to look for new data while fetches wait.',
  },
  'inkless.fetch.metadata.thread.pool.size': {
    type: int(1),
    default: 8,
    doc: 'Lookups at the index at once.',
  },
  'inkless.fetch.find.batches.max.per.partition': {
    type: int(0),
    default: 0,
    doc: 'Index rows per partition in one lookup. 0 is no cap.',
  },
  'inkless.consume.batch.coordinate.cache.enabled': {
    type: boolean,
    default: true,
    doc: "Keeps index rows for a consumer's next fetch.",
  },
  'inkless.consume.batch.coordinate.cache.ttl.ms': {
    type: int(1),
    default: 5000,
    defaultNote: 'within the limit',
    doc: 'How long to keep them. At most half of `inkless.file.cleaner.retention.period.ms`.',
  },
} satisfies KeyGroup;

export const REDIS_KEYS = {
  'reader.redis.url': {
    type: orEmpty(url('redis', 'rediss')),
    doc: 'A cache that readers share. The URL may hold a user and password; `rediss://` uses TLS.',
  },
  'reader.redis.cluster': {
    type: boolean,
    default: false,
    doc: 'Whether the URL names a node of a Redis Cluster.',
  },
  'reader.redis.key.prefix': {
    type: {
      expects: 'a name with no spaces or braces',
      parse: (text) => (/^[^\s{}]+$/.test(text) ? text : undefined),
    },
    default: 'hedgerow',
    doc: 'The prefix of every key in Redis.',
  },
  'reader.redis.ttl.ms': { type: int(1), default: 60_000, doc: 'How long a block stays in Redis.' },
  'reader.redis.timeout.ms': {
    type: int(1),
    default: 250,
    doc: 'How long to wait for Redis before reading the store.',
  },
  'reader.redis.in.flight.max.bytes': {
    type: long(1),
    default: 64 * MIB,
    doc: 'The most bytes on their way to or from Redis at once.',
  },
} satisfies KeyGroup;
