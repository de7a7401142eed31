import { isPlaceholder, openGapsOf, type Recovery, reindex as rebuild } from '@hedgerow/writer';
import { withArchive } from '../archive/open-archive.js';
import { progressLine } from '../archive/progress-line.js';
import { plural, print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';

function doubtsOf({ firstLostEntry, damagedKeys, undescribedCount, archives }: Recovery): string[] {
  const doubts = damagedKeys.map(
    (key) =>
      `${key} has a damaged description, and is left out. Copy it now if you want it: an archiver will delete it.`,
  );
  if (undescribedCount > 0) {
    doubts.push(
      `Left out: ${plural(undescribedCount, 'object')} from 0.1.0, which only the lost checkpoint described.`,
    );
  }
  if (firstLostEntry === null) return doubts;
  const gappy = new Set(
    archives.filter((each) => openGapsOf(each).length > 0).map(({ topicName }) => topicName),
  );
  return [
    `What the missing entries did, from entry ${firstLostEntry} on, cannot be known. If they trimmed records, deleted ` +
      'topics or set records aside, those that are still in the store may be served again: check hedgerow status, and trim again.',
    ...(gappy.size > 0
      ? [`Consumers wait at offsets that no object holds, in: ${[...gappy].join(', ')}.`]
      : []),
    ...doubts,
  ];
}

function reportRecovery(recovery: Recovery): Promise<void> {
  const doubts = doubtsOf(recovery);
  if (doubts.length > 0) process.exitCode = 1;
  const lead =
    "The store has lost part of the archive's history, so the archive is recovered from what is left.";
  return print(`${[lead, ...doubts].join('\n')}\n`);
}

export function reindex(
  file: string,
  options: CommonOptions & Readonly<{ archive?: string }>,
): Promise<void> {
  return withArchive('reindex', file, options, async (archive) => {
    // Ending in order removes the temporary index.
    const stopping = new AbortController();
    for (const name of ['SIGINT', 'SIGTERM']) {
      process.on(name, () => stopping.abort(new Error('interrupted. Run hedgerow reindex again')));
    }
    const { archiveId } = await rebuild(archive, {
      archiveId: options.archive,
      signal: stopping.signal,
      onProgress: progressLine(archive.clock),
      onRecovery: reportRecovery,
    });
    const archives = (await archive.index.archives.list()).filter((each) => !isPlaceholder(each));
    const topics = plural(new Set(archives.map(({ topicId }) => topicId)).size, 'topic');
    const size = formatBytes(archives.reduce((sum, { byteSize }) => sum + byteSize, 0));
    await print(
      `The index now describes the archive ${archiveId}: ${topics}, ${plural(archives.length, 'partition')}, ${size}.\n`,
    );
  });
}
