import type { LimitSettings } from '@hedgerow/config';
import {
  type DeleteRecords,
  decodeRequest,
  type Fetch,
  type ListOffsets,
  type RequestOf,
  TooManyElements,
} from '@hedgerow/protocol';
import { HangUp } from './hang-up.js';

export type PartitionedApi = typeof Fetch | typeof ListOffsets | typeof DeleteRecords;

/** Decodes a request and counts its partitions. It refuses one with too many before they fill the heap. */
export function decodePartitioned<A extends PartitionedApi>(
  api: A,
  frame: Buffer,
  limits: LimitSettings,
): Readonly<{ request: RequestOf<A>; count: number }> {
  try {
    // Twice the limit leaves room for a topic per partition.
    const request = decodeRequest(api, frame, { maxElements: 2 * limits.maxPartitionsPerRequest });
    const { topics } = request as Readonly<{
      topics: readonly Readonly<{ partitions: readonly unknown[] }>[];
    }>;
    const count = topics.reduce((sum, { partitions }) => sum + Math.max(1, partitions.length), 0);
    if (count <= limits.maxPartitionsPerRequest) return { request, count };
  } catch (error) {
    if (!(error instanceof TooManyElements)) throw error;
  }
  throw tooManyPartitions(api, limits);
}

export function tooManyPartitions(
  { name }: PartitionedApi,
  { maxPartitionsPerRequest }: LimitSettings,
): HangUp {
  return new HangUp(
    'limit',
    `${name} names too many partitions; reader.request.max.partitions is ${maxPartitionsPerRequest}`,
  );
}
