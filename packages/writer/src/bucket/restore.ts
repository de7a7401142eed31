import type { ArchiveContents, ArchiveIndex, JournalHead, RowPage } from '@hedgerow/control-plane';
import { pagesOf, rowCountOf } from './checkpoint.js';

type Source = Readonly<{
  head: JournalHead;
  contents: ArchiveContents;
  pages: AsyncIterable<RowPage> | Iterable<RowPage>;
}>;

/** Replaces all that the index says of archives. */
export async function restore(
  index: ArchiveIndex,
  { head, contents, pages }: Source,
  onRows: (count: number) => void,
): Promise<void> {
  const restoration = await index.beginRestoration(head.archiveId);
  let count = 0;
  for await (const page of pages) {
    await restoration.load(page);
    count += rowCountOf(page);
    onRows(count);
  }
  await restoration.finish(head, contents);
}

/** Nothing may write to `from` meanwhile. */
export async function copyIndex(
  from: ArchiveIndex,
  to: ArchiveIndex,
  onRows: (count: number) => void,
): Promise<void> {
  const { binding, ...contents } = await from.snapshot();
  if (binding.state !== 'bound') throw new Error('Another reindex has taken over this index');
  await restore(to, { head: binding.head, contents, pages: pagesOf(from, contents.archives) }, onRows);
}
