import type { Properties } from '@hedgerow/testkit/services';

export type Build = 'current' | 'release';

/** `kafka` is the broker itself. A `ceiling` does only the part of the work that nobody can avoid. */
export const CONTENDER_NAMES = ['current', 'release', 'kafka', 'unhedged', 'ceiling'] as const;
export type ContenderName = (typeof CONTENDER_NAMES)[number];

/** How to start a reader. Its settings are the defaults, but for the store, the index, the broker and these. */
export type Contender = Readonly<{
  build: Build;
  settings?: Properties;
  /** The settings that name its index. Default: Inkless's tables in PostgreSQL, which both builds read. */
  index?: Properties;
}>;

export const CURRENT: Contender = { build: 'current' };

export function bothBuilds(settings?: Properties): Record<Build, Contender> {
  return { current: { build: 'current', settings }, release: { build: 'release', settings } };
}

/** Keeps what was committed shortly before a scenario hot, and cached, until its end. */
export const STAY_HOT: Properties = { 'inkless.consume.cache.expiration.lifespan.sec': 3600 };
