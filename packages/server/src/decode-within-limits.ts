import type { LimitSettings } from '@hedgerow/config';
import {
  type DeleteRecords,
  decodeRequest,
  type Fetch,
  type ListOffsets,
  type RequestOf,
} from '@hedgerow/protocol';
import { HangUp } from './hang-up.js';

export function decodeWithinLimits<A extends typeof Fetch | typeof ListOffsets | typeof DeleteRecords>(
  api: A,
  frame: Buffer,
  { maxPartitionsPerRequest }: LimitSettings,
): RequestOf<A> {
  // Room for a topic per partition, and then some, so that the count below is what usually refuses.
  const request = decodeRequest(api, frame, { maxElements: 4 * maxPartitionsPerRequest });
  const { topics } = request as Readonly<{ topics: readonly Readonly<{ partitions: readonly unknown[] }>[] }>;
  const count = topics.reduce((sum, { partitions }) => sum + Math.max(1, partitions.length), 0);
  if (count > maxPartitionsPerRequest) {
    throw new HangUp(
      'limit',
      `${api.name} names ${count} partitions; reader.request.max.partitions is ${maxPartitionsPerRequest}`,
    );
  }
  return request;
}
