import { usesSasl } from '@hedgerow/config';
import type { InspectedIndex } from '@hedgerow/control-plane';
import { ErrorCode, errorName } from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import { BrokerAccess, describeTopic } from '@hedgerow/server';
import type { CheckContext } from '../check/finding.js';

export type FoundTopic = Readonly<{
  /** `null` when the index has no topic of that name, and the broker could not be asked. */
  topicId: string | null;
  notes: readonly string[];
}>;

type Wanted = Readonly<{ topic: string; partition: number }>;

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** A reader takes a topic's id from the broker. Where we have no login to ask with, the index's names must do. */
export async function findTopic(
  context: CheckContext,
  index: InspectedIndex | null,
  wanted: Wanted,
): Promise<FoundTopic> {
  const { topic } = wanted;
  const named = (await index?.topicIdsNamed(topic)) ?? [];
  if (named.length === 0 && UUID.test(topic)) return { topicId: topic.toLowerCase(), notes: [] };
  const { topicId, notes } = await askBroker(context, wanted);
  if (topicId) {
    const isStale = named.length > 0 && !named.includes(topicId);
    const note = 'The index holds an earlier topic of this name, under another id. That one is never served.';
    return { topicId, notes: isStale ? [note] : [] };
  }
  if (named.length > 1) {
    throw new Error(
      `the index holds ${named.length} topics named ${topic}, and only the broker knows which is current. ` +
        `Give --topic one of their ids: ${named.join(', ')}`,
    );
  }
  return { topicId: named[0] ?? null, notes };
}

async function askBroker(
  { config: { broker }, clock }: CheckContext,
  { topic, partition }: Wanted,
): Promise<FoundTopic> {
  const unanswered = (why: string): FoundTopic => ({
    topicId: null,
    notes: [`The topic was looked up in the index, not at the broker: ${why}.`],
  });
  if (!broker) return { topicId: null, notes: [] };
  if (usesSasl(broker.protocol)) return unanswered('the reader has no login of its own');
  const access = await new BrokerAccess(broker, clock).load();
  const answer = await describeTopic(access, topic).catch(reasonOf);
  if (typeof answer !== 'object') return unanswered(answer ?? 'it left the topic out');
  if (answer.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) {
    throw new Error(`the broker has no topic named ${topic}, so no client can fetch from it`);
  }
  if (answer.errorCode !== ErrorCode.NONE) return unanswered(`it answered ${errorName(answer.errorCode)}`);
  if (partition >= answer.partitions.length) {
    throw new Error(`${topic} has no partition ${partition}: its last is ${answer.partitions.length - 1}`);
  }
  return { topicId: answer.topicId, notes: [] };
}
