import type { Archive, Retention } from '@hedgerow/control-plane';
import { editArchives, trimming } from '../archive/edits.js';
import type { Journal } from '../bucket/journal.js';

export type RetentionRule = Retention &
  Readonly<{ clusterId: string; includesTopic: (name: string) => boolean }>;

/** Applies to one cluster's selected topics, and to what was set aside from them. A withheld archive is left whole. */
export async function enforceRetention(journal: Journal, rule: RetentionRule): Promise<void> {
  if (rule.maxAgeMs === Infinity && rule.maxBytes === Infinity) return;
  const archives = await journal.index.list();
  const names = new Map(archives.map(({ topicId, topicName }) => [topicId, topicName]));
  const applies = ({ clusterId, withheld, topicId, setAsideFrom }: Archive): boolean =>
    clusterId === rule.clusterId && !withheld && rule.includesTopic(names.get(setAsideFrom ?? topicId) ?? '');
  const due: Archive[] = [];
  // Outside the journal's turn, which commits of records wait for.
  for (const archive of archives.filter(applies)) {
    if ((await journal.index.retainedFrom(archive, rule)) > archive.logStartOffset) due.push(archive);
  }
  await editArchives(journal, due, async (archive) =>
    applies(archive) ? trimming(archive, await journal.index.retainedFrom(archive, rule), 'retention') : [],
  );
}
