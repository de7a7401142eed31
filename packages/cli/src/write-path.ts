import { openOwnIndex } from '@hedgerow/control-plane';
import { openStore } from '@hedgerow/storage';
import type { WriterDependencies } from '@hedgerow/writer';
import type { ServiceContext } from './service.js';

/** Uploads, a merge's reads, and the janitor's deletes. */
const WRITER_CONNECTIONS = 64;

/** The index and the store for a command that writes. */
export async function openWritePath({
  config,
  clock,
  logger,
  memory,
  onStop,
}: ServiceContext): Promise<WriterDependencies> {
  const index = await openOwnIndex(config.index, { clock, logger });
  onStop(() => index.close());
  const store = await openStore(config.storage, { clock, logger, maxConnections: WRITER_CONNECTIONS });
  onStop(() => store.close());
  return { index, store, clock, logger, budget: memory, objectKeyPrefix: config.objectKeyPrefix };
}
