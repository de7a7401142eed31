import { partitionKey } from '@hedgerow/control-plane';
import { type Flaw, verifyArchive } from '@hedgerow/writer';
import { existingJournal, nameOf, withArchive } from '../archive/open-archive.js';
import { progressLine } from '../archive/progress-line.js';
import { plural, print } from '../check/format.js';
import type { CommonOptions } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';

export function verify(
  file: string,
  options: CommonOptions & Readonly<{ checksums?: boolean }>,
): Promise<void> {
  return withArchive('verify', file, options, async (archive) => {
    const journal = await existingJournal(archive);
    const names = new Map((await journal.index.list()).map((each) => [partitionKey(each), nameOf(each)]));
    const describe = ({ problem, objectKey, rows }: Flaw): string => {
      const spans = [...Map.groupBy(rows, partitionKey)].map(([key, own]) => {
        const sorted = own.toSorted((a, b) => Number(a.baseOffset - b.baseOffset));
        return `  ${names.get(key) ?? key}, offsets ${sorted[0]?.baseOffset} to ${sorted.at(-1)?.lastOffset}\n`;
      });
      return `${objectKey ? `${objectKey}: ` : ''}${problem}\n${spans.join('')}`;
    };
    const show = progressLine(archive.clock);
    const checksums = options.checksums ?? false;
    const { objects, rows, bytes, flaws } = await verifyArchive(journal, {
      checksums,
      onFlaw: (flaw) => void print(describe(flaw)),
      onProgress: (sofar) => show(`Checked ${plural(sofar.objects, 'object')}, ${formatBytes(sofar.bytes)}`),
    });
    const scope = `${plural(rows, 'row')} in ${plural(objects, 'object')} (${formatBytes(bytes)})`;
    const verdict = flaws > 0 ? plural(flaws, 'problem') : 'no problem';
    await print(`Checked ${scope}, ${checksums ? 'with' : 'without'} checksums: ${verdict}.\n`);
    if (flaws > 0) process.exitCode = 1;
  });
}
