import type { LimitSettings } from '@hedgerow/config';
import {
  type DeleteRecords,
  decodeRequest,
  type Fetch,
  type ListOffsets,
  type RequestHeader,
  type RequestOf,
  TooManyElements,
} from '@hedgerow/protocol';

import type { Client, Response } from './context.js';
import { HangUp } from './hang-up.js';
import type { Handler } from './relay.js';

type PartitionedApi = typeof Fetch | typeof ListOffsets | typeof DeleteRecords;

export type PartitionedCall<A extends PartitionedApi> = Readonly<{
  client: Client;
  header: RequestHeader;
  frame: Buffer;
  request: RequestOf<A>;
  /** Whether it holds room that other requests may be waiting for. */
  wide: boolean;
}>;

/** What working on one partition of a request takes on the heap, as measured. */
const HEAP_BYTES_PER_PARTITION = 2048;
/** A partition takes at least this much of a frame. */
const FRAME_BYTES_PER_PARTITION = 12;
/** Narrower requests cost about as much as their sockets. */
const WIDE_FRAME_BYTES = 16 * 1024;

/** Counts partitions, not bytes: room for two requests at the limit. */
export function partitionRoomFor({ maxPartitionsPerRequest }: LimitSettings): number {
  return 2 * maxPartitionsPerRequest;
}

/** A decoded partition is a hundred times its size on the wire, so wide requests are limited and take turns. */
export function gated<A extends PartitionedApi>(
  api: A,
  answer: (call: PartitionedCall<A>) => Promise<Response>,
): Handler {
  return async (client, header, frame) => {
    const { limits, partitionRoom, memory } = client.server;
    if (frame.length < WIDE_FRAME_BYTES) {
      return answer({ client, header, frame, request: decode(api, frame, limits).request, wide: false });
    }
    let partitions = Math.min(
      limits.maxPartitionsPerRequest,
      Math.ceil(frame.length / FRAME_BYTES_PER_PARTITION),
    );
    let heapBytes = 0;
    await partitionRoom.reserve(partitions, client.stop);
    try {
      const { request, count } = decode(api, frame, limits);
      partitionRoom.release(partitions - count);
      partitions = count;
      // Makes the cache give way. It must not wait, since it holds its frame.
      if (memory.tryReserve(count * HEAP_BYTES_PER_PARTITION)) heapBytes = count * HEAP_BYTES_PER_PARTITION;
      return await answer({ client, header, frame, request, wide: true });
    } finally {
      memory.release(heapBytes);
      partitionRoom.release(partitions);
    }
  };
}

function decode<A extends PartitionedApi>(
  api: A,
  frame: Buffer,
  { maxPartitionsPerRequest: limit }: LimitSettings,
): Readonly<{ request: RequestOf<A>; count: number }> {
  try {
    // Twice the limit leaves room for a topic per partition.
    const request = decodeRequest(api, frame, { maxElements: 2 * limit });
    const { topics } = request as Readonly<{
      topics: readonly Readonly<{ partitions: readonly unknown[] }>[];
    }>;
    const count = topics.reduce((sum, { partitions }) => sum + Math.max(1, partitions.length), 0);
    if (count <= limit) return { request, count };
  } catch (error) {
    if (!(error instanceof TooManyElements)) throw error;
  }
  throw new HangUp(
    'limit',
    `${api.name} names too many partitions; reader.request.max.partitions is ${limit}`,
  );
}
