import type { HedgeSettings, PlannerSettings, ReaderSettings, RedisSettings } from '../settings.js';
import { INT_MAX } from '../value-types.js';
import type { Values } from '../values.js';
import { shareOfMemory } from './limits.js';
import { clientTls } from './tls.js';

const FIRST_BYTE = 'inkless.fetch.hedge.ttfb.threshold.ms';
const TOTAL_TIME = 'inkless.fetch.hedge.total.time.threshold.ms';
const LIFESPAN = 'inkless.consume.cache.expiration.lifespan.sec';
const COLD_THRESHOLD = 'inkless.fetch.lagging.consumer.threshold.ms';
const COORDINATE_TTL = 'inkless.consume.batch.coordinate.cache.ttl.ms';
const GRACE = 'inkless.file.cleaner.retention.period.ms';

/** Kafka writes "no limit" as -1. */
export const orUnlimited = (value: number): number => (value < 0 ? Number.POSITIVE_INFINITY : value);

/** Node fires a timer at once when its delay is any longer. */
export const asTimerDelay = (delayMs: number): number => Math.min(delayMs, INT_MAX);

export function plannerSettings(values: Values, storeIsS3: boolean): PlannerSettings {
  const lifespanMs = values.get(LIFESPAN) * 1000;
  const cacheBytes = values.get('inkless.consume.cache.max.bytes');
  const cacheCount = values.get('inkless.consume.cache.max.count') ?? Number.POSITIVE_INFINITY;
  return {
    hedge: hedgeSettings(values),
    retryBudgetPercent: values.get('reader.retry.budget.percent'),
    ...deadlines(values, storeIsS3),
    hot: {
      concurrency: values.get('inkless.fetch.data.thread.pool.size'),
      blockBytes: shareOfMemory(values, 'inkless.consume.cache.block.bytes', { unset: 8, set: 4 }),
      cacheMaxBytes: cacheBytes || Number.POSITIVE_INFINITY,
      cacheMaxCount: cacheBytes > 0 ? Number.POSITIVE_INFINITY : cacheCount,
      lifespanMs,
      maxIdleMs: orUnlimited(values.get('inkless.consume.cache.expiration.max.idle.sec')) * 1000,
    },
    cold: {
      concurrency: values.get('inkless.fetch.lagging.consumer.thread.pool.size'),
      thresholdMs: coldThresholdMs(values, lifespanMs),
      requestsPerSecond: values.get('inkless.fetch.lagging.consumer.request.rate.limit'),
      shared: values.get('reader.cold.sharing.enabled'),
    },
  };
}

function hedgeSettings(values: Values): HedgeSettings {
  if (!values.isSet(FIRST_BYTE) && !values.isSet(TOTAL_TIME)) {
    values.derive(FIRST_BYTE, 'adaptive');
    values.derive(TOTAL_TIME, 'adaptive');
    return {
      fixed: null,
      budgetPercent: values.get('reader.hedge.budget.percent'),
      newObjectsPerSecond: values.isSet('reader.hedge.budget.percent') ? 0 : 10,
    };
  }
  const firstByteMs = values.get(FIRST_BYTE) ?? values.derive(FIRST_BYTE, 0);
  const totalMs = values.get(TOTAL_TIME) ?? values.derive(TOTAL_TIME, 0);
  if (totalMs > 0 && totalMs <= firstByteMs) {
    values.fail(TOTAL_TIME, `is ${totalMs}, and must be greater than ${FIRST_BYTE}, which is ${firstByteMs}`);
  }
  return {
    fixed: { firstByteMs: asTimerDelay(firstByteMs), totalMs: asTimerDelay(totalMs) },
    budgetPercent:
      values.ifSet('reader.hedge.budget.percent') ?? values.derive('reader.hedge.budget.percent', 100),
  };
}

function deadlines(
  values: Values,
  storeIsS3: boolean,
): Pick<PlannerSettings, 'readTimeoutMs' | 'attemptTimeoutMs'> {
  const READ = 'reader.store.read.timeout.ms';
  const ATTEMPT = 'reader.store.attempt.timeout.ms';
  const s3ReadMs = storeIsS3 ? values.get('inkless.storage.s3.api.call.timeout') : undefined;
  const s3AttemptMs = storeIsS3 ? values.get('inkless.storage.s3.api.call.attempt.timeout') : undefined;
  const attemptMs = values.ifSet(ATTEMPT) ?? s3AttemptMs;
  const readMs = asTimerDelay(values.ifSet(READ) ?? s3ReadMs ?? Math.max(values.get(READ), attemptMs ?? 0));
  return {
    readTimeoutMs: values.derive(READ, readMs),
    attemptTimeoutMs: values.derive(ATTEMPT, Math.min(attemptMs ?? values.get(ATTEMPT), readMs)),
  };
}

function coldThresholdMs(values: Values, lifespanMs: number): number {
  const thresholdMs = values.get(COLD_THRESHOLD);
  if (thresholdMs === -1) return lifespanMs;
  if (thresholdMs < lifespanMs) {
    values.fail(COLD_THRESHOLD, `must be -1, or at least ${LIFESPAN}, which is ${lifespanMs} ms`, LIFESPAN);
  }
  return thresholdMs;
}

export function readerSettings(values: Values): ReaderSettings {
  return {
    readAheadMaxBytes: values.get('reader.read.ahead.max.bytes'),
    stragglerWaitMs: orUnlimited(values.get('reader.straggler.wait.ms')),
    maxRowsPerPartition:
      values.get('inkless.fetch.find.batches.max.per.partition') || Number.POSITIVE_INFINITY,
    indexConcurrency: values.get('inkless.fetch.metadata.thread.pool.size'),
    coordinateTtlMs: coordinateTtlMs(values),
    pollIntervalMs: values.get('reader.poll.interval.ms'),
    maxDecompressedBytes: shareOfMemory(values, 'reader.decompressed.max.bytes', { unset: 8, set: 1 }),
  };
}

/** A row must be forgotten well before its object can be removed. */
function coordinateTtlMs(values: Values): number {
  const ttlMs = values.get(COORDINATE_TTL);
  if (!values.get('inkless.consume.batch.coordinate.cache.enabled')) return 0;
  const limitMs = Math.floor(values.get(GRACE) / 2);
  if (values.isSet(COORDINATE_TTL) && ttlMs > limitMs) {
    values.fail(COORDINATE_TTL, `must be at most ${limitMs}, which is half of ${GRACE}`, GRACE);
  }
  return values.derive(COORDINATE_TTL, Math.min(ttlMs, limitMs));
}

export function redisSettings(values: Values): RedisSettings | null {
  const url = values.get('reader.redis.url');
  if (!url) return null;
  return {
    url,
    cluster: values.get('reader.redis.cluster'),
    tls: clientTls(values, 'reader.redis.ssl.', url.startsWith('rediss:'), 'reader.redis.url'),
    keyPrefix: values.get('reader.redis.key.prefix'),
    ttlMs: values.get('reader.redis.ttl.ms'),
    timeoutMs: values.get('reader.redis.timeout.ms'),
    maxBytesInFlight: values.get('reader.redis.in.flight.max.bytes'),
  };
}
