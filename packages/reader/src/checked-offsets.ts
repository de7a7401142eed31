import { OffsetTime } from '@hedgerow/protocol';
import { firstServedOffset } from './locate.js';
import { locateRefused } from './locate-refused.js';
import type { OffsetAnswer, OffsetQuery } from './offset-lookup.js';
import type { AskedBroker, SharedParts } from './session-parts.js';

export type Answered = OffsetQuery & Readonly<{ name: string; ours: OffsetAnswer }>;

/** Gives the lookups whose final answers are void, because the broker has records that Inkless's index lacks. */
export async function behindBroker<A extends Answered>(
  { gateway, ranges }: SharedParts,
  { port }: AskedBroker,
  answered: readonly A[],
): Promise<A[]> {
  if (gateway.index.mayHoldArchives) return [];
  const finals = answered.flatMap((lookup) => {
    const { ours, timestamp, name, partition } = lookup;
    // No later record can be the first to reach a time, and Inkless would give only the start of its row.
    if (ours.kind !== 'final' || (timestamp >= 0n && ours.found.offset >= 0n)) return [];
    return [{ lookup, name, partition, known: gateway.known(lookup), end: ours.log.highWatermark }];
  });
  await ranges.refresh(
    port,
    finals.filter(({ known }) => ranges.isDue(known)),
  );
  return finals.filter(({ known, end }) => (ranges.of(known, 0).end ?? 0n) > end).map(({ lookup }) => lookup);
}

/** Gives the lookups whose answer would take a consumer past records that an archive has, or may yet get. */
export async function wouldSkip<A extends Answered>(
  shared: SharedParts,
  broker: AskedBroker,
  answered: readonly A[],
): Promise<A[]> {
  const { archives } = broker;
  if (!archives) return [];
  const skipping: A[] = [];
  const unmatched = answered.flatMap((lookup) => {
    const { ours, timestamp, name } = lookup;
    if (timestamp < 0n && timestamp !== OffsetTime.earliest && timestamp !== OffsetTime.greatestTime)
      return [];
    if (ours.kind === 'unavailable' && shared.gateway.mayHold(lookup, archives.mayHold(name)))
      skipping.push(lookup);
    if (ours.kind === 'broker' && archives.selects(name))
      return [{ ...lookup, lookup, offset: 0n, unreadable: null }];
    if (ours.kind !== 'partial' || !ours.log.archived) return [];
    const { log, found } = ours;
    if (timestamp >= 0n && log.openGaps.some(({ endOffset }) => endOffset === found.offset))
      skipping.push(lookup);
    const offset = log.withheld ? firstServedOffset(log) : log.highWatermark;
    return found.offset < 0n ? [{ ...lookup, lookup, offset, unreadable: null }] : [];
  });
  if (unmatched.length === 0) return skipping;
  const locations = await locateRefused(shared, broker, unmatched);
  // In the store means archived since our search, which must then be made again.
  const isUnsafe = (index: number): boolean =>
    locations[index]?.at === 'wait' || locations[index]?.at === 'store';
  return [...skipping, ...unmatched.filter((_, index) => isUnsafe(index)).map(({ lookup }) => lookup)];
}
