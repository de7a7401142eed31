import {
  type BatchIndex,
  openBatchIndexPatiently,
  RewindGuard,
  type Standing,
} from '@hedgerow/control-plane';
import { reasonOf, withDeadline } from '@hedgerow/runtime';
import { openJournal } from '@hedgerow/writer';
import type { ServiceContext } from '../service.js';
import { type CommandContext, openArchive } from './open-archive.js';
import { type Pairing, pairingOf } from './pairing.js';

/** Lookups wait this long at most for the store's word. */
const COMPARISON_MS = 3000;

export type GuardedIndex = Readonly<{ index: BatchIndex; guard: RewindGuard }>;

function standingOf(pairing: Pairing, wentBack: boolean): Standing {
  switch (pairing.state) {
    case 'none':
    case 'paired':
      return { is: 'current' };
    case 'unmarked':
      return wentBack ? { is: 'unknown', reason: 'Run hedgerow reindex' } : { is: 'current' };
    case 'stale':
      return { is: 'behind', reason: pairing.reason };
    case 'unindexed':
      return { is: 'empty', reason: pairing.reason };
    case 'other-store':
      return { is: 'unknown', reason: pairing.reason };
  }
}

/** A reader's role may not be allowed to. */
async function catchUp(context: CommandContext): Promise<void> {
  try {
    const archive = await openArchive(context);
    await openJournal(archive).finally(archive.close);
  } catch (error) {
    context.logger.warn({ reason: reasonOf(error) }, 'Could not bring the index up to date');
  }
}

/**
 * The index that `serve` reads, whose lookups fail while it is behind the store. Another store stops the start. Only
 * a start catches the index up: later, a restore may still be loading its tables.
 */
export async function openGuardedIndex(service: ServiceContext): Promise<GuardedIndex> {
  const { config, clock, logger, onStop } = service;
  let latest: Pairing | undefined;
  const guard = new RewindGuard(async (wentBack) => {
    try {
      // An index that has gone back lacks even the newest entry for no good reason.
      const graceMs = wentBack ? -Infinity : undefined;
      latest = await withDeadline(clock, COMPARISON_MS, 'The check', () => pairingOf(service, graceMs));
    } catch (error) {
      logger.debug({ reason: reasonOf(error) }, 'Could not compare the index with the store');
      return { is: 'unknown', reason: reasonOf(error) };
    }
    if (latest.state === 'unindexed' || latest.state === 'stale') {
      logger.error({ reason: latest.reason }, 'The index does not show all that is archived');
    }
    return standingOf(latest, wentBack);
  });
  const index = await openBatchIndexPatiently(config.index, { clock, logger, guard });
  onStop(() => index.close());
  await index.archivedTopics().catch(() => {}); // The first lookup brings the first comparison.
  if (latest?.state === 'other-store') throw new Error(latest.reason);
  if (latest?.state === 'stale') await catchUp(service);
  return { index, guard };
}
