import type { Gap } from '../../archive-index.js';
import type { PartitionId } from '../../batch-index.js';
import { bigintOf, type Queryable, type Row } from '../../sql/database.js';
import { IN_PARTITION } from '../trimming.js';

export function gapOf([start, end, accepted]: Row): Gap {
  return { startOffset: bigintOf(start), endOffset: bigintOf(end), accepted: Number(accepted) === 1 };
}

/** What remains of the gaps once the offsets from `startOffset` up to `endOffset` are taken out. */
export function gapsWithout(gaps: readonly Gap[], startOffset: bigint, endOffset: bigint): Gap[] {
  return gaps
    .flatMap((gap) => [
      { ...gap, endOffset: gap.endOffset < startOffset ? gap.endOffset : startOffset },
      { ...gap, startOffset: gap.startOffset > endOffset ? gap.startOffset : endOffset },
    ])
    .filter((gap) => gap.startOffset < gap.endOffset);
}

/** In order, with those that touch made one unless only one of them is accepted. */
export function joinGaps(gaps: readonly Gap[]): Gap[] {
  const result: Gap[] = [];
  for (const gap of gaps.toSorted((a, b) => Number(a.startOffset - b.startOffset))) {
    const last = result.at(-1);
    if (last?.endOffset === gap.startOffset && last.accepted === gap.accepted) {
      result.splice(-1, 1, { ...last, endOffset: gap.endOffset });
    } else result.push(gap);
  }
  return result;
}

/** The only writer of `gaps` and `logs.open_gaps`, which must agree. Resolves with the gaps as they were. */
export async function changeGaps(
  transaction: Queryable,
  { topicId, partition }: PartitionId,
  change: (gaps: readonly Gap[]) => readonly Gap[],
): Promise<Gap[]> {
  const rows = await transaction.query(
    `DELETE FROM gaps WHERE ${IN_PARTITION} RETURNING start_offset, end_offset, accepted`,
    [topicId, partition],
  );
  const before = rows.map(gapOf);
  const after = joinGaps(change(before));
  if (before.length === 0 && after.length === 0) return before;
  for (const { startOffset, endOffset, accepted } of after) {
    const values = [topicId, partition, startOffset, endOffset, Number(accepted)];
    await transaction.query('INSERT INTO gaps VALUES ($1, $2, $3, $4, $5)', values);
  }
  const open = after.filter((gap) => !gap.accepted).map((gap) => [`${gap.startOffset}`, `${gap.endOffset}`]);
  const text = open.length > 0 ? JSON.stringify(open) : null;
  await transaction.query(`UPDATE logs SET open_gaps = $3 WHERE ${IN_PARTITION}`, [topicId, partition, text]);
  return before;
}
