import { setMaxListeners } from 'node:events';
import type { PartitionId, PartitionLog } from '@hedgerow/control-plane';
import type { Consumer } from '@hedgerow/fetch-planner';
import { OffsetTime } from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import { firstServedOffset, mayBePlaceholder } from './locate.js';
import { type FoundOffset, TimeSearch } from './time-search.js';
import { hasLaterEpochs } from './verify-row.js';

export type OffsetQuery = PartitionId & Readonly<{ timestamp: bigint }>;

/**
 * - `final`: the whole answer; offset -1 if no record matches.
 * - `partial`: the best in the index, but the broker may hold a better one.
 * - `broker`: only the broker knows.
 * - `unavailable`: the index or the store failed.
 */
export type OffsetAnswer =
  | Readonly<{ kind: 'final' | 'partial'; found: FoundOffset; log: PartitionLog }>
  | Readonly<{ kind: 'broker' | 'unavailable' }>;

const NO_MATCH: FoundOffset = { offset: -1n, timestamp: -1n, leaderEpoch: -1 };
const SEARCHES_AT_ONCE = 32;
/** Clients give a request 30 s. */
const PATIENCE_MS = 20_000;

export async function lookUpOffsets(
  queries: readonly OffsetQuery[],
  gateway: IndexGateway,
  consumer: Consumer,
  context: ReaderContext,
): Promise<OffsetAnswer[]> {
  const { clock, instruments, reportFailure } = context;
  const startedAt = clock.now();
  const patience = new AbortController();
  setMaxListeners(SEARCHES_AT_ONCE, patience.signal);
  const cancel = clock.after(PATIENCE_MS, () =>
    patience.abort(new Error('The search by time took too long')),
  );
  const search = new TimeSearch(gateway, consumer, context, patience.signal);
  const answers = queries.map((): OffsetAnswer => ({ kind: 'unavailable' }));
  const logs = queries.map((query) => gateway.known(query));

  const pending = queries.entries();
  const work = async (): Promise<void> => {
    for (const [index, query] of pending) {
      try {
        patience.signal.throwIfAborted();
        answers[index] = await answer(query, logs[index]?.log, search, !gateway.index.mayHoldArchives);
      } catch (error) {
        reportFailure({ topicId: query.topicId, partition: query.partition, reason: reasonOf(error) });
      }
    }
  };
  await gateway.refresh(logs).then(
    () => Promise.all(Array.from({ length: Math.min(SEARCHES_AT_ONCE, queries.length) }, work)),
    () => {}, // The gateway has logged it.
  );

  cancel();
  const outcome = answers.some(({ kind }) => kind === 'unavailable') ? 'failed' : 'ok';
  instruments.offsetDuration.record((clock.now() - startedAt) / 1000, { outcome });
  return answers;
}

async function answer(
  query: OffsetQuery,
  log: PartitionLog | null | undefined,
  search: TimeSearch,
  inkless: boolean,
): Promise<OffsetAnswer> {
  if (!log || (inkless && mayBePlaceholder(log))) return { kind: 'broker' };
  const { timestamp } = query;
  const start = firstServedOffset(log);
  const at = (offset: bigint): FoundOffset => ({
    offset,
    timestamp: -1n,
    leaderEpoch: log.archived || hasLaterEpochs(log) ? -1 : 0,
  });
  const byTime = async (): Promise<FoundOffset> =>
    (await (timestamp >= 0n
      ? search.firstReaching(query, timestamp, start)
      : search.latestInTime(query, start))) ?? NO_MATCH;
  const isByTime = timestamp >= 0n || timestamp === OffsetTime.greatestTime;

  if (log.archived) {
    if (!isByTime && timestamp !== OffsetTime.earliest) return { kind: 'broker' };
    if (log.withheld || start >= log.highWatermark) return { kind: 'partial', found: NO_MATCH, log };
    return { kind: 'partial', found: isByTime ? await byTime() : at(start), log };
  }

  if (timestamp === OffsetTime.latest) return { kind: 'final', found: at(log.highWatermark), log };
  if (log.remoteLogStartOffset !== null && timestamp === OffsetTime.earliest) {
    return { kind: 'final', found: at(log.remoteLogStartOffset), log };
  }
  if (hasLaterEpochs(log)) return { kind: 'broker' };
  if (timestamp === OffsetTime.earliest || timestamp === OffsetTime.earliestLocal) {
    return { kind: 'final', found: at(start), log };
  }
  if (timestamp === OffsetTime.latestTiered) return { kind: 'final', found: NO_MATCH, log };
  if (!isByTime) return { kind: 'broker' };
  const found = await byTime();
  // Nothing proves that the records just below the start are deleted rather than tiered.
  return { kind: inkless && start > 0n && found.offset === start ? 'partial' : 'final', found, log };
}
