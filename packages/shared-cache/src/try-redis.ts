import { randomUUID } from 'node:crypto';
import type { RedisSettings } from '@hedgerow/config';
import { type Clock, withDeadline } from '@hedgerow/runtime';
import { addressIn, createCluster, createNode, explainFailure } from './redis-client.js';

const TIMEOUT_MS = 5000;

/** Rejects with the cause if the tier could not use this Redis. It stores nothing. */
export async function tryRedis(settings: RedisSettings, clock: Clock): Promise<void> {
  let firstError: Error | undefined;
  const create = settings.cluster ? createCluster : createNode;
  const client = create(settings, addressIn(settings), (error) => {
    firstError ??= error;
  });
  const absentKey = (): string => `${settings.keyPrefix}:${randomUUID()}`;
  try {
    await withDeadline(clock, TIMEOUT_MS, 'The first command', async () => {
      await client.connect();
      // A replica refuses even a delete of nothing, and a cluster node refuses keys from different slots.
      const keys = Array.from({ length: settings.cluster ? 1 : 3 }, absentKey);
      await client.eval("return redis.call('unlink', unpack(KEYS))", keys.length, ...keys);
    });
  } catch (error) {
    throw new Error(explainFailure(settings, firstError ?? error));
  } finally {
    client.disconnect();
  }
}
