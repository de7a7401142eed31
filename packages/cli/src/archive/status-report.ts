import {
  type Archive,
  type ArchiveSummary,
  EVERY_OFFSET,
  type Gap,
  partitionKey,
} from '@hedgerow/control-plane';
import {
  dueMerges,
  HEARTBEAT_MS,
  isPlaceholder,
  type Journal,
  progressOf,
  resumeOffset,
  type TopicProgress,
} from '@hedgerow/writer';
import { type BrokerSurvey, brokerStarts, surveyBroker } from './broker-survey.js';
import type { CommandContext } from './open-archive.js';

export type Problem = Readonly<{ partitions: readonly number[]; problem: string; remedy: string }>;

export type PartitionStatus = Readonly<{
  partition: number;
  startOffset: bigint;
  /** Excluded. */
  endOffset: bigint;
  sizeBytes: number;
  gaps: readonly Gap[];
}>;

export type TopicStatus = Readonly<{
  topic: string;
  topicId: string | null;
  /** `retired` accepts all that the broker deletes. `gone` is not at the broker. `set-aside` was cut from another. */
  state: 'archived' | 'withheld' | 'retired' | 'gone' | 'set-aside' | 'refused';
  firstTime: string | null;
  lastTime: string | null;
  sizeBytes: number;
  objects: number;
  lag: number | null;
  lagSeconds: number | null;
  partitions: readonly PartitionStatus[];
  problems: readonly Problem[];
}>;

/** What `--json` prints. */
export type StatusReport = Readonly<{
  ok: boolean;
  archiveId: string;
  /** Why the lag is unknown. */
  brokerFailure: string | null;
  /** Whether an archiver with these settings has objects to merge now. */
  mergeDue: boolean;
  topics: readonly TopicStatus[];
}>;

type Facts = CommandContext &
  Readonly<{
    broker: BrokerSurvey;
    brokerStartOf: (archive: Archive) => bigint;
    summaries: ReadonlyMap<string, ArchiveSummary>;
    objectsByTopicId: ReadonlyMap<string, number>;
    progress: ReadonlyMap<string, TopicProgress>;
  }>;

type Trouble = readonly [problem: string, remedy: string];

/** The share of the broker's retention at which the shipped alert turns critical. */
const LAG_SHARE = 0.5;
const MAX_DATE_MS = 8.64e15;

function stateOf(archives: readonly Archive[], { topicIds, roster }: BrokerSurvey): TopicStatus['state'] {
  const has = (test: (archive: Archive) => boolean): boolean => archives.some(test);
  if (has(({ setAsideFrom }) => setAsideFrom !== null)) return 'set-aside';
  if (topicIds && has(({ topicId, clusterId }) => clusterId === roster.clusterId && !topicIds.has(topicId)))
    return 'gone';
  if (has(({ withheld }) => withheld)) return 'withheld';
  return has(({ acceptedUntilOffset }) => acceptedUntilOffset !== EVERY_OFFSET) ? 'archived' : 'retired';
}

function troublesOf(archive: Archive, state: TopicStatus['state'], facts: Facts): Trouble[] {
  if (state === 'set-aside' || state === 'gone') return [];
  const accept = `hedgerow accept-gap FILE --topic ${archive.topicName}`;
  const lost = (start: bigint, end: bigint): Trouble => [
    `Offsets ${start} to ${end - 1n} were never archived, and consumers wait there`,
    `If no archiver still has them in hand, run ${accept}`,
  ];
  const troubles = archive.gaps
    .filter(({ accepted }) => !accepted)
    .map((gap) => lost(gap.startOffset, gap.endOffset));
  if (archive.acceptedUntilOffset === EVERY_OFFSET) return troubles;
  const brokerStart = facts.brokerStartOf(archive);
  if (resumeOffset(archive) < brokerStart) troubles.push(lost(resumeOffset(archive), brokerStart));
  const silentMs = facts.clock.epochMs() - Math.max(archive.followedAtMs, archive.openedAtMs);
  if (archive.withheld) {
    troubles.push([
      'The topic has become compacted, so its archive is neither served nor extended',
      `Set cleanup.policy=delete again, or let consumers go on without it: ${accept} --retire`,
    ]);
  } else if (silentMs > 2 * (HEARTBEAT_MS + facts.config.archive.refreshIntervalMs)) {
    troubles.push([
      'No archiver is following it',
      `Start an archiver that selects it, or run ${accept} --retire`,
    ]);
  } else if (archive.problem !== null) {
    troubles.push([archive.problem, 'The archiver keeps trying. Its log has the details']);
  }
  return troubles;
}

function timeAt(
  times: readonly (bigint | null | undefined)[],
  pick: (a: number, b: number) => number,
): string | null {
  const known = times.map((time) => Number(time ?? -1)).filter((time) => time >= 0 && time <= MAX_DATE_MS);
  return known.length > 0 ? new Date(known.reduce((a, b) => pick(a, b))).toISOString() : null;
}

function topicStatus(topicId: string, archives: readonly Archive[], facts: Facts): TopicStatus {
  const topic = archives[0]?.topicName ?? '';
  const state = stateOf(archives, facts.broker);
  const progress = facts.broker.topicIds?.has(topicId) ? facts.progress.get(topic) : undefined;
  const troubles = archives.flatMap((archive) =>
    troublesOf(archive, state, facts).map(([problem, remedy]) => ({
      partition: archive.partition,
      problem,
      remedy,
    })),
  );
  const problems = [...Map.groupBy(troubles, ({ problem }) => problem)].map(([problem, same]) => ({
    partitions: same.map(({ partition }) => partition),
    problem,
    remedy: same[0]?.remedy ?? '',
  }));
  if (
    state === 'archived' &&
    (progress?.lagSeconds ?? 0) * 1000 > LAG_SHARE * (progress?.brokerRetentionMs ?? Infinity)
  ) {
    const problem = "The oldest record that is not archived has used up half of the broker's retention";
    problems.push({ partitions: [], problem, remedy: 'Raise retention.ms until the archiver has caught up' });
  }
  const summaries = archives.map((archive) => facts.summaries.get(partitionKey(archive)));
  return {
    topic,
    topicId,
    state,
    firstTime: timeAt(
      summaries.map((summary) => summary?.firstTimestamp),
      Math.min,
    ),
    lastTime: timeAt(
      summaries.map((summary) => summary?.lastTimestamp),
      Math.max,
    ),
    sizeBytes: archives.reduce((sum, { byteSize }) => sum + byteSize, 0),
    objects: facts.objectsByTopicId.get(topicId) ?? 0,
    lag: progress?.lag ?? null,
    lagSeconds: progress?.lagSeconds ?? null,
    partitions: archives.map(({ partition, logStartOffset, nextOffset, byteSize, gaps }) => ({
      ...{ partition, startOffset: logStartOffset, endOffset: nextOffset },
      ...{ sizeBytes: byteSize, gaps },
    })),
    problems,
  };
}

/** A selected topic that has no archive. */
function unarchivedStatus({ topic, lag, lagSeconds, problems: [reason] }: TopicProgress): TopicStatus {
  const [problem, remedy] = reason
    ? [reason, 'Mend that, or take the topic out of reader.archive.topics']
    : ['No archiver has started on it yet', 'Start hedgerow archive, or wait for its next refresh'];
  return {
    ...{ topic, topicId: null, state: 'refused', firstTime: null, lastTime: null, sizeBytes: 0, objects: 0 },
    ...{ lag, lagSeconds, partitions: [], problems: [{ partitions: [], problem, remedy }] },
  };
}

export async function statusOf(
  context: CommandContext,
  { index, archiveId }: Journal,
): Promise<StatusReport> {
  const { config, clock } = context;
  const archives = (await index.list()).filter((archive) => !isPlaceholder(archive));
  const broker = await surveyBroker(context, archives);
  const { partitions, objectsByTopicId } = await index.summarize();
  const progress = progressOf(broker.roster, clock.epochMs());
  const facts: Facts = {
    ...context,
    broker,
    brokerStartOf: brokerStarts(broker),
    summaries: new Map(partitions.map((summary) => [partitionKey(summary), summary])),
    objectsByTopicId,
    progress: new Map(progress.map((topic) => [topic.topic, topic])),
  };
  const archived = [...Map.groupBy(archives, ({ topicId }) => topicId)].map(([id, own]) =>
    topicStatus(id, own, facts),
  );
  const current = new Set(archived.filter(({ state }) => state !== 'gone').map(({ topic }) => topic));
  const others = progress.filter(({ topic }) => !current.has(topic) && config.archive.includesTopic(topic));
  const topics = [...archived, ...others.map(unarchivedStatus)].sort((a, b) =>
    a.topic.localeCompare(b.topic),
  );
  const merge = await dueMerges(index, config.archive.mergeAfterMs, clock.epochMs()).next();
  const reachedBroker = broker.failure === null || !config.archive.broker;
  const ok = reachedBroker && topics.every(({ problems }) => problems.length === 0);
  return { ok, archiveId, brokerFailure: broker.failure, mergeDue: !merge.done, topics };
}
