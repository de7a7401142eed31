import type { Scenario } from '../scenario.js';
import { archiving } from './archiving.js';
import { bystander } from './bystander.js';
import { cached } from './cached.js';
import {
  group,
  groupWithLargeFetches,
  longBacklog,
  onePartition,
  readerCpu,
  shapes,
  wholeTopic,
} from './catch-up.js';
import { forwarding, mixed } from './forwarding.js';
import { fresh, woken } from './fresh.js';
import { merging, quietDay } from './merging.js';
import { paced } from './paced.js';
import { quota } from './quota.js';
import { reindex } from './reindex.js';
import { hotMisses, waste } from './seeks.js';
import { connections, idle, wideTail } from './wide.js';

/** In the order in which they run. The wide topics come last, because they stay on the broker and slow it. */
export const SECTIONS: Readonly<Record<string, readonly Scenario[]>> = {
  'Catching up': [
    onePartition({ client: 'java', seconds: 12 }),
    onePartition({ client: 'kafkajs', seconds: 16 }),
    onePartition({ client: 'java', tls: true, seconds: 14 }),
    wholeTopic({ client: 'java', seconds: 20 }),
    wholeTopic({ client: 'kafkajs', seconds: 28 }),
    wholeTopic({ client: 'java', tls: true, seconds: 28 }),
    group({ client: 'java', seconds: 24 }),
    group({ client: 'kafkajs', seconds: 28 }),
    groupWithLargeFetches,
    readerCpu('large'),
    readerCpu('small'),
    shapes,
    longBacklog,
    paced('standard'),
    paced('stalls'),
    waste,
  ],
  'Recent records': [fresh, woken, hotMisses('standard'), hotMisses('stalls'), cached(false), cached(true)],
  'The archive': [archiving(false), archiving(true), merging, quietDay, reindex],
  'Beside Apache Kafka': [forwarding, mixed, bystander, quota, idle, wideTail, connections],
};
