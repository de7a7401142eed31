import { type Journal, openJournal } from '@hedgerow/writer';
import type { ServiceContext } from '../service.js';
import { type OpenArchive, openArchive } from './open-archive.js';

type Opened = Readonly<{ archive: OpenArchive; journal: Journal }>;

/** Opens it at the first call, so that a reader whose clients never delete needs no right to write. */
export function lazyJournal(service: ServiceContext): () => Promise<Journal> {
  const open = async (): Promise<Opened> => {
    const archive = await openArchive(service);
    try {
      return { archive, journal: await openJournal(archive) };
    } catch (error) {
      await archive.close();
      throw error;
    }
  };
  let opening: Promise<Opened> | undefined;
  service.onStop(async () => (await opening?.catch(() => undefined))?.archive.close());
  return async () => {
    opening ??= open().catch((error: unknown) => {
      opening = undefined;
      throw error;
    });
    return (await opening).journal;
  };
}
