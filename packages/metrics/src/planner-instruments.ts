import { counter, gauge, histogram } from './instrument-table.js';

const path = 'hot, cold';

export const plannerInstruments = {
  planDuration: histogram({
    name: 'hedgerow.plan.duration',
    unit: 's',
    description: 'Time to plan the reads of a fetch',
    inkless: { FetchPlanTime: '', CacheQueryTime: '' },
  }),
  rangesPerFetch: histogram({
    name: 'hedgerow.fetch.objects',
    description: 'Object ranges that a fetch uses',
    inkless: { FetchObjectsPerFetchCount: '' },
  }),
  ranges: counter({
    name: 'hedgerow.ranges',
    description: 'Object ranges that fetches used: already in memory, joined in flight, or newly read',
    labels: { path, source: 'memory, in_flight, store' },
    inkless: {
      RecentDataRequestRate: 'path="hot"',
      LaggingConsumerRequestRate: 'path="cold"',
      CacheHitCount: 'path="hot", source="memory"',
      CacheMissCount: 'path="hot", source="store"',
    },
  }),
  rangeBytes: counter({
    name: 'hedgerow.range.bytes',
    unit: 'By',
    description: 'Bytes that fetches asked of those ranges',
    labels: { path, source: 'memory, in_flight, store' },
    inkless: { DisklessBytesOutPerSec: '', CacheHitBytesPerSec: 'source="memory"' },
  }),
  requests: counter({
    name: 'hedgerow.store.requests',
    description: 'GETs sent to the store',
    labels: { path, role: 'primary, hedge, retry' },
  }),
  requestErrors: counter({
    name: 'hedgerow.store.errors',
    description: 'GETs that failed',
    labels: { path, kind: 'missing, denied, throttled, transient' },
    inkless: { FileFetchErrorRate: '', CacheFetchErrorRate: 'path="hot"' },
  }),
  downloadedBytes: counter({
    name: 'hedgerow.store.bytes',
    unit: 'By',
    description: 'Bytes downloaded',
    labels: { path, role: 'primary, hedge, retry' },
    inkless: {
      StorageBytesInPerSec: 'path="hot", role!="hedge"',
      StorageLaggingBytesInPerSec: 'path="cold", role!="hedge"',
    },
  }),
  firstByte: histogram({
    name: 'hedgerow.store.first_byte.duration',
    unit: 's',
    description: 'Time from the start of a GET to the first byte of its body',
    labels: { path },
    inkless: { FetchFirstByteTime: '' },
  }),
  readDuration: histogram({
    name: 'hedgerow.store.read.duration',
    unit: 's',
    description: 'Time to read a range through its last byte, with its hedge and retries',
    labels: { path },
    inkless: { FetchFileTime: '', CacheStoreTime: 'path="hot"' },
  }),
  readSize: histogram({
    name: 'hedgerow.store.read.size',
    unit: 'By',
    description: 'Size of each range read',
    labels: { path },
    inkless: { CacheEntrySize: 'path="hot"' },
  }),
  hedges: counter({
    name: 'hedgerow.hedges',
    description: 'Reads that were due a hedge. The last three outcomes sent no GET',
    labels: {
      path,
      trigger: 'new_object, first_byte, total_time, stalled_body',
      outcome: 'won, lost, failed, no_slot, no_budget, throttled',
    },
    inkless: {
      HedgeRequestRate: '',
      HedgeTtfbTriggeredRate: 'trigger="first_byte"',
      HedgeTotalTimeTriggeredRate: 'trigger="total_time"',
      HedgeWonRate: 'outcome="won"',
    },
  }),
  hedgeThreshold: gauge({
    name: 'hedgerow.hedge.threshold',
    unit: 's',
    description:
      'How long a read now waits for its first byte before it is hedged; 0 when that trigger is off',
  }),
  queueWait: histogram({
    name: 'hedgerow.lane.wait.duration',
    unit: 's',
    description: 'Time that a fetch’s read queued for a slot',
    labels: { path },
  }),
  rateLimitWait: histogram({
    name: 'hedgerow.lane.rate_limit.duration',
    unit: 's',
    description: 'Time that a cold read at the head of the queue waited for the rate limit',
    inkless: { LaggingConsumerRateLimitWaitTime: '' },
  }),
  laneReads: gauge({
    name: 'hedgerow.lane.reads',
    description: 'Reads in each lane',
    labels: { path, state: 'queued, running, hedging' },
  }),
  deferred: counter({
    name: 'hedgerow.fetch.deferred',
    description: 'Fetches that left reads for later, or waited, for want of room. None of them fails',
    labels: { cause: 'queue, memory' },
    inkless: { LaggingConsumerRequestRejectedRate: 'cause="queue"' },
  }),
  cacheEntries: gauge({
    name: 'hedgerow.cache.entries',
    description: 'Blocks in the hot cache',
    inkless: { CacheSize: '' },
  }),
  heldBytes: gauge({
    name: 'hedgerow.held.bytes',
    unit: 'By',
    description:
      'Object bytes in memory: the hot cache, cold reads with read-ahead, and buffers kept a moment for reuse',
    labels: { pool: 'cache, cold, spare' },
  }),
  evictedBytes: counter({
    name: 'hedgerow.evicted.bytes',
    unit: 'By',
    description: 'Bytes evicted for want of memory',
    labels: { shelf: 'cache, ahead, leftover' },
  }),
};
