import type { BatchIndex, PartitionId } from '@hedgerow/control-plane';
import { FetchPlanner, type Path } from '@hedgerow/fetch-planner';
import { baseOffset, forEachBatch, lastOffset } from '@hedgerow/protocol';
import { type ForwardReason, firstServedOffset, Reader } from '@hedgerow/reader';
import { MemoryBudget } from '@hedgerow/runtime';
import type { ByteRange, ObjectSource, ObjectStore } from '@hedgerow/storage';
import type { CheckContext } from '../check/finding.js';
import { openStoreToRead } from '../check/store.js';

/** What the Java client, librdkafka and kafkajs ask of one partition by default. */
export const FETCH_MAX_BYTES = 1024 * 1024;
const MAX_DATED_ROWS = 10_000;

type Request = ByteRange & Readonly<{ objectKey: string; path: Path }>;

export type Trial = Readonly<{
  served: boolean;
  reason: ForwardReason | null;
  /** What the store or the index said, when the reason is a failure. */
  cause: string | null;
  log: Readonly<{ firstServedOffset: bigint; highWatermark: bigint; archived: boolean }> | null;
  /** `ageMs` is the time since the object's commit. */
  reads: readonly (Request & Readonly<{ ageMs: number | null }>)[];
  delivered: Readonly<{ firstOffset: bigint; lastOffset: bigint; batches: number; bytes: number }> | null;
}>;

export const NOT_INDEXED: Trial = {
  served: false,
  reason: 'not_indexed',
  cause: null,
  log: null,
  reads: [],
  delivered: null,
};

/** Runs one real fetch on a reader with nothing in memory, and notes each request to the store. */
export async function trialFetch(
  context: CheckContext,
  index: BatchIndex,
  place: PartitionId & Readonly<{ offset: bigint }>,
): Promise<Trial> {
  const { config, clock } = context;
  const requests = new Map<string, Request>();
  let store: Promise<ObjectStore> | undefined;
  let cause: string | null = null;
  const recording = (path: Path): ObjectSource => ({
    async read(objectKey, range, signal, onChunk) {
      // A retry asks for the rest of the same range.
      const id = `${range.end}/${objectKey}`;
      if (!requests.has(id)) requests.set(id, { objectKey, start: range.start, end: range.end, path });
      store ??= openStoreToRead(context);
      await (await store).read(objectKey, range, signal, onChunk);
    },
  });
  const noteCause = ({ reason }: Record<string, unknown>): void => {
    cause ??= String(reason);
  };
  const planner = new FetchPlanner({
    settings: { ...config.planner, hedge: { fixed: null, budgetPercent: 0 } },
    sources: { hot: recording('hot'), cold: recording('cold') },
    memory: new MemoryBudget(config.memoryMaxBytes),
    clock,
  });
  const reader = new Reader({
    settings: { ...config.reader, readAheadMaxBytes: 0, stragglerWaitMs: Number.POSITIVE_INFINITY },
    index,
    planner,
    logger: { ...context.logger, warn: noteCause, error: noteCause },
    clock,
  });
  const session = reader.openSession();
  try {
    const maxBytes = FETCH_MAX_BYTES;
    const partitions = [{ ...place, maxBytes }];
    const [outcome] = (await session.fetch({ partitions, maxBytes, minBytes: 0, maxWaitMs: 0 })).partitions;
    if (!outcome) return NOT_INDEXED;
    const { served, log } = outcome;
    const reads = [...requests.values()];
    const commitTimes = await findCommitTimes(index, place, reads);
    return {
      served,
      reason: outcome.served ? null : outcome.reason,
      cause,
      log: log && {
        firstServedOffset: firstServedOffset(log),
        highWatermark: log.highWatermark,
        archived: log.archived,
      },
      reads: reads.map((read) => {
        const committedAtMs = commitTimes.get(read.objectKey);
        return {
          ...read,
          ageMs: committedAtMs === undefined ? null : Math.max(0, clock.epochMs() - committedAtMs),
        };
      }),
      delivered: outcome.served ? describeRecords(outcome.records) : null,
    };
  } finally {
    session.close();
    reader.close();
    planner.close();
    await store?.then(
      (opened) => opened.close(),
      () => {},
    );
  }
}

async function findCommitTimes(
  index: BatchIndex,
  place: PartitionId & Readonly<{ offset: bigint }>,
  reads: readonly Request[],
): Promise<Map<string, number>> {
  if (reads.length === 0) return new Map();
  const maxBytes = reads.reduce((sum, { start, end }) => sum + end - start, 0);
  const [found] = await index.findBatches([{ ...place, maxBytes, maxRows: MAX_DATED_ROWS }]);
  return new Map(found?.rows.map(({ objectKey, committedAtMs }) => [objectKey, committedAtMs]));
}

function describeRecords(records: readonly Buffer[]): Trial['delivered'] {
  const batches: Readonly<{ first: bigint; last: bigint }>[] = [];
  for (const slice of records) {
    forEachBatch(
      slice,
      (at) => void batches.push({ first: baseOffset(slice, at), last: lastOffset(slice, at) }),
    );
  }
  const [firstOffset, last] = [batches[0]?.first, batches.at(-1)?.last];
  if (firstOffset === undefined || last === undefined) return null;
  const bytes = records.reduce((sum, { length }) => sum + length, 0);
  return { firstOffset, lastOffset: last, batches: batches.length, bytes };
}
