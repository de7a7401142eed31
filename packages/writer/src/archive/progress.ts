import type { archiveInstruments, Instruments } from '@hedgerow/metrics';
import { lagOf } from './lag.js';
import type { Roster, RosterTopic } from './roster.js';

type PartitionState = 'following' | 'retrying' | 'withheld' | 'refused';

export type TopicProgress = Readonly<{
  topic: string;
  partitions: Readonly<Record<PartitionState, number>>;
  /** Offsets below the broker's high watermark that are not archived. `null` until all partitions have answered. */
  lag: number | null;
  /** The age of the oldest record that is not archived. */
  lagSeconds: number | null;
  brokerRetentionMs: number | null;
  sizeBytes: number;
  openGaps: number;
  /** Why partitions are not being followed, each reason once. */
  problems: readonly string[];
}>;

function topicProgress(
  { name, verdict, retentionMs, cursors, openGaps }: RosterTopic,
  nowMs: number,
): TopicProgress {
  const partitions = { following: 0, retrying: 0, withheld: 0, refused: 0 };
  const problems = new Set(verdict.state === 'following' ? [] : [verdict.reason]);
  const total = { isKnown: cursors.length > 0, offsets: 0, seconds: 0, bytes: 0 };
  for (const cursor of cursors) {
    if (verdict.state !== 'following') partitions[verdict.state === 'withheld' ? 'withheld' : 'refused']++;
    else if (cursor.problem === null) partitions.following++;
    else {
      partitions.retrying++;
      problems.add(cursor.problem);
    }
    const lag = lagOf(cursor, nowMs);
    total.isKnown &&= lag !== null;
    total.offsets += lag?.offsets ?? 0;
    total.seconds = Math.max(total.seconds, lag?.seconds ?? 0);
    total.bytes += cursor.stored?.byteSize ?? 0;
  }
  // A partition that has never answered must not hide the lag of the others.
  const isKnown = total.isKnown || total.offsets > 0;
  return {
    topic: name,
    partitions,
    lag: isKnown ? total.offsets : null,
    lagSeconds: isKnown ? total.seconds : null,
    brokerRetentionMs: retentionMs,
    sizeBytes: total.bytes,
    openGaps,
    problems: [...problems],
  };
}

/** Every selected topic but the skipped ones, by name. */
export function progressOf({ topics }: Roster, nowMs: number): TopicProgress[] {
  return topics
    .filter(({ verdict }) => verdict.state !== 'skipped')
    .map((topic) => topicProgress(topic, nowMs))
    .sort((a, b) => a.topic.localeCompare(b.topic));
}

export function observeProgress(
  instruments: Instruments<typeof archiveInstruments>,
  progress: () => TopicProgress[],
): void {
  const gauges = [
    [instruments.lag, ({ lag }) => lag],
    [instruments.lagAge, ({ lagSeconds }) => lagSeconds],
    [instruments.brokerRetention, ({ brokerRetentionMs: ms }) => (ms === null ? null : ms / 1000)],
    [instruments.size, ({ sizeBytes }) => sizeBytes],
    [instruments.openGaps, ({ openGaps }) => openGaps],
  ] satisfies [unknown, (topic: TopicProgress) => number | null][];
  for (const [gauge, read] of gauges) {
    gauge.addCallback((result) => {
      for (const each of progress()) {
        const value = read(each);
        if (value !== null) result.observe(value, { topic: each.topic });
      }
    });
  }
  instruments.partitions.addCallback((result) => {
    for (const { topic, partitions } of progress()) {
      for (const [state, count] of Object.entries(partitions)) result.observe(count, { topic, state });
    }
  });
}
