import { isPlaceholder, type Recovery, reindex as rebuild } from '@hedgerow/writer';
import { withArchive } from '../archive/open-archive.js';
import { progressLine } from '../archive/progress-line.js';
import { doubtsOf } from '../archive/recovery-doubts.js';
import { plural, print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';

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
