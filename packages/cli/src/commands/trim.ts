import { type Archive, partitionKey } from '@hedgerow/control-plane';
import { editArchives, type Journal, offsetAtTime, trimming } from '@hedgerow/writer';
import { existingJournal, namedArchives, nameOf, withArchive } from '../archive/open-archive.js';
import { progressLine } from '../archive/progress-line.js';
import { print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';

type TrimOptions = CommonOptions &
  Readonly<{ topic: string; partition?: number; offset?: bigint | 'end'; before?: number; dryRun?: boolean }>;

async function newStart(
  journal: Journal,
  archive: Archive,
  { offset, before }: TrimOptions,
): Promise<bigint> {
  if (before !== undefined) return offsetAtTime(journal, archive, before);
  if (typeof offset !== 'bigint') return archive.nextOffset;
  if (offset <= archive.nextOffset) return offset > archive.logStartOffset ? offset : archive.logStartOffset;
  throw new Error(`the archive ends at offset ${archive.nextOffset}. To empty it, give --offset end`);
}

export async function trim(file: string, options: TrimOptions): Promise<void> {
  if (options.offset === undefined && options.before === undefined)
    throw new Error('give --offset or --before');
  if (typeof options.offset === 'bigint' && options.partition === undefined) {
    throw new Error('each partition has its own offsets, so a number for --offset needs --partition');
  }
  await withArchive('trim', file, options, async (opened) => {
    const journal = await existingJournal(opened);
    const archives = await namedArchives(journal, options);
    const show = progressLine(opened.clock);
    const plans = new Map<string, Readonly<{ archive: Archive; start: bigint }>>();
    for (const archive of archives) {
      show(`Looking at ${nameOf(archive)}`);
      plans.set(partitionKey(archive), { archive, start: await newStart(journal, archive, options) });
    }
    if (!options.dryRun) {
      await editArchives(journal, archives, (now) => {
        const plan = plans.get(partitionKey(now));
        if (plan?.archive.cuts === now.cuts) return trimming(now, plan.start, 'request');
        throw new Error(
          `${nameOf(now)} has just diverged, so nothing was trimmed. Look at hedgerow status, then try again`,
        );
      });
    }
    const lines = [...plans.values()].map(({ archive, start }) => {
      const verb = options.dryRun ? 'would start' : 'now starts';
      return `The archive of ${nameOf(archive)} ${verb} at offset ${start} (${start - archive.logStartOffset} offsets deleted).\n`;
    });
    await print(lines.join('') + (options.dryRun ? 'This was a dry run: nothing was deleted.\n' : ''));
  });
}
