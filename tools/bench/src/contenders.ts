import type { Properties } from '@hedgerow/testkit/services';

/** In milliseconds; 0 is off. */
export type Thresholds = Readonly<{ firstByteMs: number; totalMs: number }>;

export function hedgingAt({ firstByteMs, totalMs }: Thresholds): Properties {
  return {
    'inkless.fetch.hedge.ttfb.threshold.ms': firstByteMs,
    'inkless.fetch.hedge.total.time.threshold.ms': totalMs,
  };
}

export const DEFAULTS: Properties = {};

export const COLD_SLOTS = 16;

export const SLOTS_ONLY: Properties = {
  'inkless.fetch.lagging.consumer.thread.pool.size': COLD_SLOTS,
  'inkless.fetch.lagging.consumer.request.rate.limit': 0,
};

/** Inkless's policy through Hedgerow's ordinary settings. It is not Inkless itself. */
export const BASELINE: Properties = {
  'reader.read.ahead.max.bytes': 0,
  'reader.cold.sharing.enabled': false,
  'reader.straggler.wait.ms': -1,
  'inkless.fetch.lagging.consumer.thread.pool.size': COLD_SLOTS,
  'inkless.fetch.lagging.consumer.request.rate.limit': 200,
  'inkless.fetch.data.thread.pool.size': 32,
  ...hedgingAt({ firstByteMs: 0, totalMs: 0 }),
};

/** Keeps what was committed at the start of a scenario hot, and cached, until its end. */
export const STAY_HOT: Properties = { 'inkless.consume.cache.expiration.lifespan.sec': 3600 };
