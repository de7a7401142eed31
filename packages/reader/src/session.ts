import type { AbortedRange } from '@hedgerow/control-plane';
import type { Delivery } from './answer.js';
import type { ReaderContext } from './context.js';
import type { FetchSession } from './fetch-session.js';
import type { FetchRequest, FetchResult, Forwarded, Served } from './fetch-types.js';
import type { PartitionStream } from './partition-stream.js';

/** Past this a fetch answers, empty if need be. */
const READ_PATIENCE_MS = 15_000;

/** The library's view of one consumer, which has no broker. One call at a time. */
export class Session {
  constructor(
    private readonly session: FetchSession,
    private readonly context: ReaderContext,
  ) {}

  /** Never answers out of range: what the index can't prove, or the store can't give, comes back as not served. */
  async fetch({
    partitions,
    maxBytes,
    minBytes,
    maxWaitMs,
    withinMs,
    stop,
    trace,
  }: FetchRequest): Promise<FetchResult> {
    const { session } = this;
    const { streams } = session;
    const topics = partitions.map(({ topicId, partition, offset, maxBytes }) => ({
      key: topicId,
      partitions: [{ partition, fetchOffset: offset, partitionMaxBytes: maxBytes }],
    }));
    const named = streams.nameOnly(topics);
    streams.relocate([...streams.in.forwarded]);

    const now = this.context.clock.now();
    const waitMs = minBytes > 0 ? maxWaitMs : 0;
    const deadline = now + (withinMs ?? waitMs + READ_PATIENCE_MS);
    const waitUntil = Math.min(deadline, now + waitMs);
    const terms = {
      minBytes: Math.max(1, minBytes),
      maxBytes,
      askedBytes: maxBytes,
      servedMaxBytes: Infinity,
      waitUntil,
      deadline,
      trace,
    };
    const collected = session.collect(terms);
    const onStop = (): void => session.stop();
    if (stop?.aborted) onStop();
    stop?.addEventListener('abort', onStop);
    const answer = await collected.finally(() => stop?.removeEventListener('abort', onStop));
    return {
      partitions: named.map((stream) => outcomeOf(stream, answer.deliveries.get(stream))),
      bytes: answer.bytes,
      release: () => answer.release(),
    };
  }

  close(): void {
    this.session.close(false);
  }
}

function outcomeOf({ state, known }: PartitionStream, delivery: Delivery | undefined): Served | Forwarded {
  const log = known?.log ?? null;
  if (state.is === 'forwarded' || !log)
    return { served: false, reason: state.is === 'forwarded' ? state.reason : 'index', log };
  const aborted = (delivery?.abortedTransactions ?? []) as readonly AbortedRange[];
  return { served: true, log, records: delivery?.records ?? [], aborted };
}
