import { type Archive, partitionKey } from '@hedgerow/control-plane';
import type { Clock } from '@hedgerow/runtime';
import type { ClusterView } from './cluster.js';
import { Cursor } from './cursor.js';
import { openGapsOf } from './edits.js';
import { byPartition, type SelectedTopic, type Survey } from './selection.js';

export type RosterTopic = Omit<SelectedTopic, 'partitions'> &
  Readonly<{ cursors: readonly Cursor[]; openGaps: number }>;

/** The selected topics as of the last refresh, with a cursor for each partition. Cursors outlive refreshes. */
export class Roster {
  topics: readonly RosterTopic[] = [];
  brokers: ClusterView['brokers'] = [];
  clusterId = '';
  #cursors = new Map<string, Cursor>();

  constructor(private readonly clock: Clock) {}

  update({ view, topics }: Survey, archives: readonly Archive[]): void {
    const archiveOf = byPartition(archives);
    const known = this.#cursors;
    this.#cursors = new Map();
    this.brokers = view.brokers;
    this.clusterId = view.clusterId ?? '';
    this.topics = topics.map(({ partitions, ...topic }) => {
      let openGaps = 0;
      const cursors = partitions.map(({ id, leaderId, leaderEpoch }) => {
        const key = partitionKey(id);
        const cursor = known.get(key) ?? new Cursor(id, this.clock);
        const archive = archiveOf.get(key);
        this.#cursors.set(key, cursor);
        cursor.lead(leaderId, leaderEpoch);
        cursor.follow(archive);
        if (topic.verdict.state !== 'following') cursor.position = 'stale';
        openGaps += archive ? openGapsOf(archive).length : 0;
        return cursor;
      });
      return { ...topic, cursors, openGaps };
    });
  }

  /** The cursors of the topics in any of those states. */
  cursors(...states: RosterTopic['verdict']['state'][]): Cursor[] {
    return this.topics.flatMap(({ verdict, cursors }) => (states.includes(verdict.state) ? cursors : []));
  }
}
