import type { ByteRange } from '@hedgerow/storage';

export type Path = 'hot' | 'cold';

/** Bytes that a caller needs in one piece. */
export type Span = Readonly<{
  objectKey: string;
  objectSize: number;
  byteOffset: number;
  byteSize: number;
  /** Age is measured from the commit, since a producer's clock can say anything. */
  committedAtMs: number;
}>;

export type PlannedRead = Readonly<{
  objectKey: string;
  range: ByteRange;
  path: Path;
  spans: readonly Span[];
}>;

export type PlanPolicy = Readonly<{
  /** An object committed before this is cold. */
  coldBeforeMs: number;
  blockBytes: number;
  maxColdReadBytes: number;
}>;

/** What else is known about an object: ranges that consumers will want soon, and ranges already in memory. */
export type Surroundings = Readonly<{ expected: readonly ByteRange[]; held: readonly ByteRange[] }>;

const MIB = 1024 * 1024;
/** Between spans that are needed now, spare bytes cost less than another GET. */
const NEEDED_GAP_BYTES = 8 * MIB;
/** An expected range may never be asked for, so it is worth less. */
const EXPECTED_GAP_BYTES = MIB;

const UNKNOWN: Surroundings = { expected: [], held: [] };

type Draft = { start: number; end: number; spans: Span[] };

export function rangeOf({ byteOffset, byteSize }: Span): ByteRange {
  return { start: byteOffset, end: byteOffset + byteSize };
}

/** Puts every span, whole, in exactly one read. Pure. */
export function planReads(
  spans: readonly Span[],
  policy: PlanPolicy,
  surroundingsOf: (objectKey: string) => Surroundings = () => UNKNOWN,
): PlannedRead[] {
  const byObject = Map.groupBy(spans, ({ objectKey }) => objectKey);
  return [...byObject].flatMap(([objectKey, group]) => {
    const path: Path = group.every((span) => span.committedAtMs < policy.coldBeforeMs) ? 'cold' : 'hot';
    const drafts =
      path === 'hot'
        ? hotBlocks(group, policy.blockBytes)
        : coldRanges(group, policy.maxColdReadBytes, surroundingsOf(objectKey));
    return drafts.map(({ start, end, spans }) => ({ objectKey, range: { start, end }, path, spans }));
  });
}

/** A span that crosses a block boundary is a block of its own, so that it never has to be copied together. */
function hotBlocks(spans: readonly Span[], blockBytes: number): Draft[] {
  const blocks = new Map<string, Draft>();
  for (const span of spans) {
    const own = rangeOf(span);
    const start = own.start - (own.start % blockBytes);
    const aligned = { start, end: Math.min(start + blockBytes, span.objectSize) };
    const range = own.end <= aligned.end ? aligned : own;
    const key = `${range.start}-${range.end}`;
    const block = blocks.get(key);
    if (block) block.spans.push(span);
    else blocks.set(key, { ...range, spans: [span] });
  }
  return [...blocks.values()];
}

function coldRanges(spans: readonly Span[], maxBytes: number, { expected, held }: Surroundings): Draft[] {
  const drafts: Draft[] = [];

  const stretch = (draft: Draft, { start, end }: ByteRange, maxGapBytes: number): boolean => {
    const gap = Math.max(start - draft.end, draft.start - end);
    const joined = { start: Math.min(start, draft.start), end: Math.max(end, draft.end) };
    const swallows = (other: ByteRange): boolean =>
      other !== draft && other.start >= joined.start && other.end <= joined.end;
    if (gap > maxGapBytes || joined.end - joined.start > maxBytes) return false;
    if (held.some(swallows) || drafts.some(swallows)) return false;
    Object.assign(draft, joined);
    return true;
  };

  for (const span of spans.toSorted((a, b) => a.byteOffset - b.byteOffset)) {
    const last = drafts.at(-1);
    if (last && stretch(last, rangeOf(span), NEEDED_GAP_BYTES)) last.spans.push(span);
    else drafts.push({ ...rangeOf(span), spans: [span] });
  }

  const ascending = expected.toSorted((a, b) => a.start - b.start);
  for (const draft of drafts) {
    for (const range of ascending) {
      if (range.end > draft.end && !stretch(draft, range, EXPECTED_GAP_BYTES)) break;
    }
    for (const range of ascending.toReversed()) {
      if (range.start < draft.start && !stretch(draft, range, EXPECTED_GAP_BYTES)) break;
    }
  }
  return drafts;
}
