import type { Answer } from '@hedgerow/reader';
import type { Client } from '../context.js';
import type { Account } from '../quota/account.js';

/** Counts an answer against the client's quota and in the metrics. Gives how long the client is throttled by us. */
export function charge(
  { server, session }: Client,
  account: Account,
  answer: Answer,
  waitingTopic: string | undefined,
): number {
  const { servedBytes, forwardedBytes, deliveries, isThrottled } = answer;
  if (forwardedBytes > 0) server.instruments.forwardedBytes.add(forwardedBytes);
  // Forwarded bytes count too, since the quota is for both. For those alone, the broker does the throttling.
  const owedMs = answer.bytes > 0 || isThrottled ? account.charge(answer.bytes) : 0;
  const throttledMs = servedBytes > 0 || isThrottled ? owedMs : 0;
  // Its reads count now, since a client that gives up may never get their records.
  if (servedBytes === 0 && waitingTopic)
    account.record({ topic: waitingTopic, throttledMs, gets: session.takeReads() });

  const bytesByTopic = new Map<string, number>();
  let refused = 0;
  for (const [stream, { servedBytes: bytes, errorCode }] of deliveries) {
    const name = stream.topic.grant?.name;
    if (bytes && name) bytesByTopic.set(name, (bytesByTopic.get(name) ?? 0) + bytes);
    if (errorCode && errorCode === stream.refusal) refused++;
  }
  if (refused > 0) server.instruments.refusedPartitions.add(refused);
  // One read may serve several topics, so each is given a share by its bytes.
  const gets = servedBytes > 0 ? session.takeReads() : 0;
  for (const [topic, bytes] of bytesByTopic) {
    const share = bytes / servedBytes;
    account.record({ topic, bytes, gets: gets * share, throttledMs: throttledMs * share });
  }
  return throttledMs;
}
