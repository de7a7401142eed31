import { decodeRequest, type RequestHeader, type RequestOf } from '@hedgerow/protocol';
import type { Client, Response } from './context.js';
import { decodePartitioned, type PartitionedApi } from './partition-limit.js';
import type { Handler } from './relay.js';

export type PartitionedCall<A extends PartitionedApi> = Readonly<{
  client: Client;
  header: RequestHeader;
  frame: Buffer;
  request: RequestOf<A>;
}>;

/** A decoded partition is many times its size on the wire, so wide requests take turns, and wait undecoded. */
export function gated<A extends PartitionedApi>(
  api: A,
  answer: (call: PartitionedCall<A>) => Promise<Response>,
): Handler {
  return async (client, header, frame) => {
    const { limits, partitionRoom } = client.server;
    let { count, request }: { count: number; request: RequestOf<A> | null } = decodePartitioned(
      api,
      frame,
      limits,
    );
    if (!partitionRoom.tryChange(0, count)) {
      request = null;
      await partitionRoom.take(count, client.stop);
    }
    try {
      return await answer({ client, header, frame, request: request ?? decodeRequest(api, frame) });
    } finally {
      partitionRoom.tryChange(count, 0);
    }
  };
}
