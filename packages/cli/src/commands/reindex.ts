import { isPlaceholder, reindex as rebuild } from '@hedgerow/writer';
import { withArchive } from '../archive/open-archive.js';
import { progressLine } from '../archive/progress-line.js';
import { plural, print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';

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
    });
    const archives = (await archive.index.archives.list()).filter((each) => !isPlaceholder(each));
    const topics = plural(new Set(archives.map(({ topicId }) => topicId)).size, 'topic');
    const size = formatBytes(archives.reduce((sum, { byteSize }) => sum + byteSize, 0));
    await print(
      `The index now describes the archive ${archiveId}: ${topics}, ${plural(archives.length, 'partition')}, ${size}.\n`,
    );
  });
}
