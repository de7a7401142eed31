import type { Scenario } from '../scenario.js';
import { archive } from './archive.js';
import { forwarding, realClients } from './beside-kafka.js';
import { brownout } from './brownout.js';
import { cached } from './cached.js';
import { flatOut, group } from './catch-up.js';
import { hotMisses } from './hot-misses.js';
import { listOffsets } from './list-offsets.js';
import { clouds, tracing } from './overheads.js';
import { paced } from './paced.js';
import { fleet, redisHit } from './redis.js';
import { startUp } from './start-up.js';
import { tailDuringBackfill, waiting } from './tailing.js';
import { wide } from './wide.js';

/** In the order in which they run and are reported. The last three share a Kafka broker. */
export const SCENARIOS: readonly Scenario[] = [
  hotMisses('stalls'),
  hotMisses('standard'),
  hotMisses('express'),
  brownout,
  paced,
  flatOut('standard'),
  flatOut('stalls'),
  group,
  cached,
  waiting,
  tailDuringBackfill,
  wide,
  listOffsets,
  startUp,
  fleet,
  redisHit,
  clouds,
  tracing,
  realClients,
  forwarding,
  archive,
];
