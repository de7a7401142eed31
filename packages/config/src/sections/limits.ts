import type { LimitSettings } from '../settings.js';
import type { Values } from '../values.js';

const MEMORY = 'reader.memory.max.bytes';

type SizeKey =
  | 'reader.request.max.partitions'
  | 'reader.decompressed.max.bytes'
  | 'reader.socket.request.max.bytes'
  | 'inkless.consume.cache.block.bytes'
  | 'reader.archive.flush.bytes';

/** A size that must fit the memory budget so many times. A default shrinks to fit; a set value is refused. */
export function shareOfMemory(
  values: Values,
  key: SizeKey,
  times: Readonly<{ unset: number; set: number }>,
): number {
  const bytes = values.get(key);
  const limitBytes = Math.floor(values.get(MEMORY) / (values.isSet(key) ? times.set : times.unset));
  if (values.isSet(key) && bytes > limitBytes) {
    values.fail(
      key,
      `must be at most ${limitBytes}: lower it, or raise ${MEMORY} to ${bytes * times.set}`,
      MEMORY,
    );
  }
  return values.derive(key, Math.min(bytes, limitBytes));
}

export function limitSettings(values: Values): LimitSettings {
  const maxRequestBytes = shareOfMemory(values, 'reader.socket.request.max.bytes', { unset: 2, set: 2 });
  return {
    maxRequestBytes,
    maxUnauthenticatedBytes: Math.min(values.get('reader.socket.unauthenticated.max.bytes'), maxRequestBytes),
    maxPartitionsPerRequest: shareOfMemory(values, 'reader.request.max.partitions', {
      unset: 10_240,
      set: 4096,
    }),
    maxConnections: values.get('reader.max.connections'),
    maxIdleMs: values.get('reader.connections.max.idle.ms'),
    socketStallMs: values.get('reader.socket.stall.ms'),
  };
}
