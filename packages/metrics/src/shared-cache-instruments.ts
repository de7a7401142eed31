import { counter, gauge, histogram } from './instrument-table.js';

const lookupOutcome = 'hit, waited_hit, miss, wait_expired, damaged, no_room, unavailable, cancelled';

export const sharedCacheInstruments = {
  lookups: counter({
    name: 'hedgerow.shared_cache.lookups',
    description:
      'Hot blocks looked up in Redis. After any outcome but a hit or a cancellation, the store is read',
    labels: { outcome: lookupOutcome },
  }),
  lookupDuration: histogram({
    name: 'hedgerow.shared_cache.lookup.duration',
    unit: 's',
    description: "Time of a lookup, with any wait for another reader's lease",
    labels: { outcome: lookupOutcome },
  }),
  publishes: counter({
    name: 'hedgerow.shared_cache.publishes',
    description: 'Hot blocks offered to Redis',
    labels: { outcome: 'stored, discarded, full, no_room, unavailable' },
  }),
  bytes: counter({
    name: 'hedgerow.shared_cache.bytes',
    unit: 'By',
    description: 'Bytes of whole blocks read from and written to Redis',
    labels: { direction: 'read, written' },
  }),
  bytesInFlight: gauge({
    name: 'hedgerow.shared_cache.in_flight',
    unit: 'By',
    description: 'Memory reserved for blocks on their way to or from Redis',
  }),
  available: gauge({
    name: 'hedgerow.shared_cache.available',
    description: '1 while Redis is in use, 0 while lookups skip it',
  }),
};
