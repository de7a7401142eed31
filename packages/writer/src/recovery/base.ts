import type { ArchiveIndex, JournalHead } from '@hedgerow/control-plane';
import { pagesOf } from '../bucket/checkpoint.js';
import type { Journal } from '../bucket/journal.js';
import { copyIndex, restore } from '../bucket/restore.js';

/** `knowsBareObjects` if it accounts for every object from 0.1.0 that the archive needs. */
export type Base = Readonly<{ head: JournalHead | null; knowsBareObjects: boolean }>;

async function headOf(index: ArchiveIndex): Promise<JournalHead | null> {
  const binding = await index.binding();
  return binding.state === 'bound' ? binding.head : null;
}

/** Leaves the journal's temporary index as it is, unless `own` has got further. */
export async function chooseBase(
  { index, archiveId, root }: Journal,
  own: ArchiveIndex,
  onRows: (count: number) => void,
): Promise<Base> {
  if (((await headOf(own))?.position ?? -1) > ((await headOf(index))?.position ?? -1)) {
    await copyIndex(own, index, onRows);
  }
  const bound = await headOf(index);
  if (bound) return { head: bound, knowsBareObjects: true };
  const { binding, ...contents } = await own.snapshot();
  if (binding.state !== 'unbound' || contents.archives.length === 0)
    return { head: null, knowsBareObjects: false };
  // An index from 0.1.0 stands in for checkpoint 0, but may be an older copy than the one that was upgraded.
  const head = { archiveId, root, position: 0, entryId: await own.firstEntryId() };
  await restore(index, { head, contents, pages: pagesOf(own, contents.archives) }, onRows);
  return { head, knowsBareObjects: false };
}
