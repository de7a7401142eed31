import type { ArchiveSettings, JanitorSettings } from '@hedgerow/config';
import type { archiveInstruments, Instruments } from '@hedgerow/metrics';
import type { Journal } from '../bucket/journal.js';
import type { WriterDependencies } from '../dependencies.js';
import type { UploadSettings } from '../object-pipeline.js';

/** A `Config` has this shape. */
export type ArchiverSettings = Readonly<{
  archive: Omit<ArchiveSettings, 'http'>;
  produce: UploadSettings;
  janitor: JanitorSettings;
}>;

/** What the parts of a running archiver share. */
export type ArchiveContext = WriterDependencies &
  Readonly<{
    journal: Journal;
    instruments: Instruments<typeof archiveInstruments>;
    gaps: 'wait' | 'skip';
    /** Asks for the cluster and the index to be read again soon. */
    requestRefresh: () => void;
  }>;
