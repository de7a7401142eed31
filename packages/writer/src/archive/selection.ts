import { type ArchiveSettings, TOPIC_NAME } from '@hedgerow/config';
import { type Archive, type ArchivedPartition, partitionKey } from '@hedgerow/control-plane';
import { ZERO_UUID } from '@hedgerow/protocol';
import type { Cluster, ClusterView, TopicPolicy } from './cluster.js';
import { isPlaceholder } from './edits.js';

/**
 * - `withheld`: it has an archive, and has become compacted.
 * - `skipped`: it is compacted and only a pattern selects it, which needs nobody's attention.
 */
export type Verdict = Readonly<
  { state: 'following' } | { state: 'withheld' | 'refused' | 'skipped'; reason: string }
>;

export type SelectedTopic = Readonly<{
  name: string;
  verdict: Verdict;
  /** The broker's. `null` if it is unknown or unlimited. */
  retentionMs: number | null;
  partitions: readonly Readonly<{ id: ArchivedPartition; leaderId: number; leaderEpoch: number }>[];
}>;

export type Survey = Readonly<{
  view: ClusterView;
  topics: readonly SelectedTopic[];
  /** Topic ids whose archives must become withheld, or stop being so. */
  withholding: readonly Readonly<{ topicId: string; name: string; withheld: boolean }>[];
}>;

const COMPACTED = 'The topic is compacted (cleanup.policy), and an archive would bring its deleted keys back';
export const WITHHELD = `${COMPACTED}. Set cleanup.policy=delete to serve and archive it again`;
const NOT_FOUND = 'The broker has no such topic, or the archiver may not describe it';
const NO_ID = 'The topic has no id, as when inter.broker.protocol.version is below 2.8';

function verdictOf(policy: TopicPolicy | undefined, isNamed: boolean, isArchived: boolean): Verdict {
  if (!policy || 'error' in policy) {
    const reason = `Cannot tell whether the topic is compacted (${policy?.error ?? 'no answer'}); the archiver needs DESCRIBE_CONFIGS on it`;
    return { state: 'refused', reason };
  }
  if (!policy.compacted) return { state: 'following' };
  if (isArchived) return { state: 'withheld', reason: WITHHELD };
  return { state: isNamed ? 'refused' : 'skipped', reason: COMPACTED };
}

/** What the broker says of the selected topics, and what follows for their archives. It changes nothing. */
export async function surveyTopics(
  cluster: Cluster,
  { topics: entries, includesTopic }: Pick<ArchiveSettings, 'topics' | 'includesTopic'>,
  archives: readonly Archive[],
): Promise<Survey> {
  const view = await cluster.describe();
  const archived = Map.groupBy(
    archives.filter((archive) => !isPlaceholder(archive)),
    ({ topicId }) => topicId,
  );
  const visible = view.topics.flatMap(({ name, ...topic }) =>
    name === null || topic.isInternal ? [] : [{ name, ...topic }],
  );
  // An archive is served whether or not its topic is still selected, so it matters if that becomes compacted.
  const relevant = visible.filter(({ name, topicId }) => includesTopic(name) || archived.has(topicId));
  const policies = await cluster.policiesOf(relevant.map(({ name }) => name));

  const withholding = relevant.flatMap(({ topicId, name }) => {
    const policy = policies.get(name);
    if (!policy || 'error' in policy) return [];
    const isDue = archived.get(topicId)?.some(({ withheld }) => withheld !== policy.compacted);
    return isDue ? [{ topicId, name, withheld: policy.compacted }] : [];
  });
  const refused = (name: string, reason: string): SelectedTopic => ({
    ...{ name, retentionMs: null, partitions: [] },
    verdict: { state: 'refused', reason },
  });
  const topics = relevant
    .filter(({ name }) => includesTopic(name))
    .map(({ name, topicId, partitions }): SelectedTopic => {
      if (topicId === ZERO_UUID) return refused(name, NO_ID);
      const policy = policies.get(name);
      return {
        name,
        verdict: verdictOf(policy, entries.includes(name), archived.has(topicId)),
        retentionMs:
          policy && 'retentionMs' in policy && policy.retentionMs < Infinity ? policy.retentionMs : null,
        partitions: partitions.map(({ partitionIndex: partition, leaderId, leaderEpoch }) => ({
          id: { topicId, partition, topicName: name, clusterId: view.clusterId ?? '' },
          leaderId,
          leaderEpoch,
        })),
      };
    });
  const seen = new Set(topics.map(({ name }) => name));
  const absent = entries.filter(
    (entry) => TOPIC_NAME.test(entry) && includesTopic(entry) && !seen.has(entry),
  );
  return { view, withholding, topics: [...topics, ...absent.map((name) => refused(name, NOT_FOUND))] };
}

export const byPartition = (archives: readonly Archive[]): Map<string, Archive> =>
  new Map(archives.map((archive) => [partitionKey(archive), archive]));
