import { Answer } from './answer.js';
import { locating, type PartitionStream } from './partition-stream.js';
import type { RunningFetch, SessionParts } from './session-parts.js';
import type { Sources } from './sources.js';

/** Takes all that is ready and fits into one answer. */
export function deliver({ streams }: SessionParts, { store, broker }: Sources, fetch: RunningFetch): Answer {
  const answer = new Answer();
  const refuse = (stream: PartitionStream, errorCode: number): void =>
    void answer.deliveries.set(stream, { errorCode, highWatermark: -1n, records: [] });

  for (const stream of streams.in.refused) {
    if (stream.state.is !== 'refused' || !stream.state.alone) continue;
    refuse(stream, stream.state.errorCode);
    stream.followedId = null;
    streams.move(stream, locating());
    return answer;
  }

  for (const stream of streams.in.locating) stream.passedOver = true;
  // The side whose stream has waited longest goes first. The broker's reply can't be cut, so it may have to wait.
  if (broker && broker.firstTurn <= store.firstTurn) broker.deliver(answer, fetch);
  store.deliver(answer, fetch, Math.min(fetch.servedMaxBytes, fetch.maxBytes - answer.forwardedBytes));
  if (broker && (answer.bytes === 0 || answer.bytes + broker.readyBytes <= fetch.maxBytes))
    broker.deliver(answer, fetch);

  for (const stream of [...streams.in.refused]) {
    if (stream.state.is === 'refused') refuse(stream, stream.state.errorCode);
    stream.passedOver = false;
    streams.move(stream, locating());
  }
  // kafkajs throws a whole response away for one error, so an error to retry waits until it is all that there is.
  if (answer.bytes === 0) {
    for (const stream of streams.troubled) {
      if (stream.refusal === null || stream.namedIn === null) streams.troubled.delete(stream);
      else if (!answer.deliveries.has(stream)) refuse(stream, stream.refusal);
    }
  }
  return answer;
}
