import type { IndexSettings } from '@hedgerow/config';
import { type Logger, reasonOf, sleep } from '@hedgerow/runtime';
import type { BatchIndex } from './batch-index.js';
import { openBatchIndex, type ReadingDependencies } from './open.js';
import { isOutage } from './sql/outage.js';

const RETRY_MS = 1000;

type State = Readonly<{ state: 'open'; index: BatchIndex } | { state: 'waiting'; reason: string }>;

function report(logger: Logger, error: unknown): void {
  const fields = { reason: reasonOf(error) };
  if (isOutage(error))
    logger.warn(fields, 'PostgreSQL does not answer; going on without the index until it does');
  else logger.error(fields, 'PostgreSQL answers, but the index cannot be opened');
}

/**
 * As `openBatchIndex`, but it outlasts an outage of PostgreSQL: the index is then opened in the background, and
 * its calls reject until that is done. A mistake that shows only then is logged, since clients depend on us by now.
 */
export async function openBatchIndexPatiently(
  settings: IndexSettings,
  dependencies: ReadingDependencies,
): Promise<BatchIndex> {
  try {
    return await openBatchIndex(settings, dependencies);
  } catch (error) {
    if (settings.kind !== 'postgres' || !isOutage(error)) throw error;
    report(dependencies.logger, error);
    return lateIndex(settings, dependencies, reasonOf(error));
  }
}

function lateIndex(
  settings: IndexSettings & { kind: 'postgres' },
  dependencies: ReadingDependencies,
  firstReason: string,
): BatchIndex {
  const { clock, logger } = dependencies;
  const closing = new AbortController();
  let current: State = { state: 'waiting', reason: firstReason };

  async function keepTrying(): Promise<void> {
    while (current.state === 'waiting') {
      const { reason } = current;
      await sleep(clock, RETRY_MS, closing.signal);
      current = await openBatchIndex(settings, dependencies).then(
        (index): State => ({ state: 'open', index }),
        (error: unknown): State => {
          if (reasonOf(error) !== reason) report(logger, error);
          return { state: 'waiting', reason: reasonOf(error) };
        },
      );
    }
    if (closing.signal.aborted) await current.index.close();
    else logger.info({}, 'Opened the index');
  }
  keepTrying().catch(() => {}); // Only closing ends it.

  function opened(): BatchIndex {
    if (current.state === 'open') return current.index;
    throw new Error(`The index is not open yet: ${current.reason}`);
  }
  return {
    mayHoldArchives: settings.owner === 'hedgerow',
    findBatches: async (...query) => opened().findBatches(...query),
    readLogs: async (...query) => opened().readLogs(...query),
    confirmLogs: async (...query) => opened().confirmLogs(...query),
    findRowByTime: async (...query) => opened().findRowByTime(...query),
    findRowWithMaxTime: async (...query) => opened().findRowWithMaxTime(...query),
    archivedTopics: async () => opened().archivedTopics(),
    async close() {
      closing.abort();
      if (current.state === 'open') await current.index.close();
    },
  };
}
