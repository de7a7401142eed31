import type { Archive } from '@hedgerow/control-plane';
import type { Cluster, ClusterView } from './cluster.js';
import type { ArchiveContext } from './context.js';
import { deleteArchive } from './edits.js';

/**
 * Removes the archives of deleted topics. Only `replay` can read those, because the broker no longer resolves their
 * ids, so this only frees space and can afford to be sure.
 */
export class DeletedTopics {
  #unknownSince = new Map<string, number>();

  constructor(
    private readonly graceMs: number,
    private readonly cluster: Cluster,
    private readonly dependencies: Pick<ArchiveContext, 'journal' | 'clock' | 'logger'>,
  ) {}

  async check(view: ClusterView, archives: readonly Archive[]): Promise<void> {
    const { journal, clock, logger } = this.dependencies;
    if (this.graceMs === Infinity) return;
    const clusterId = view.clusterId ?? '';
    const visible = new Set(view.topics.map(({ topicId }) => topicId));
    // Another cluster knows none of our topics, and that says nothing about them.
    const missing = archives.filter(
      (archive) =>
        archive.clusterId === clusterId && archive.setAsideFrom === null && !visible.has(archive.topicId),
    );
    const names = new Map(missing.map(({ topicId, topicName }) => [topicId, topicName]));
    const unknown = names.size > 0 ? await this.cluster.unknownTopics([...names.keys()], clusterId) : [];

    for (const topicId of unknown.filter((id) => !this.#unknownSince.has(id))) {
      const fields = { topic: names.get(topicId), topicId, graceMs: this.graceMs };
      logger.warn(
        fields,
        'The broker no longer has this topic; its archive will be removed after the grace period',
      );
    }
    const now = clock.now();
    this.#unknownSince = new Map(unknown.map((id) => [id, this.#unknownSince.get(id) ?? now]));
    const due = [...this.#unknownSince].filter(([, since]) => now - since >= this.graceMs).map(([id]) => id);
    for (const topicId of await this.cluster.unknownEverywhere(due, clusterId)) {
      await deleteArchive(journal, topicId);
      logger.info({ topic: names.get(topicId), topicId }, 'Removed the archive of a deleted topic');
    }
  }
}
