import type { ReaderSettings } from '@hedgerow/config';
import type { Instruments, readerInstruments } from '@hedgerow/metrics';
import type { Clock, Logger, Turns } from '@hedgerow/runtime';
import type { Lingering } from './lingering.js';
import type { WaitReason } from './locate.js';

type LogFields = Record<string, unknown>;

/** What the reader's parts share. They read `settings` at each use, so a reload takes effect at once. */
export type ReaderContext = {
  settings: ReaderSettings;
  /** How many more index rows streams may keep. Rows live on the heap, outside the byte budget. */
  spareRows: number;
  /** Settles when the last batch in line to be opened is done with. Decompressed bytes are outside it too. */
  decompressing: Promise<unknown>;
  /** A crowd's fetches move a few at a time, so that the reads and lookups they wait for get through in between. */
  readonly steps: Readonly<Record<'first' | 'later', Turns>>;
  readonly lingering: Lingering;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly instruments: Instruments<typeof readerInstruments>;
  /** Logs why a partition could not be served, at most once in a while. */
  readonly reportFailure: (fields: LogFields) => void;
  /** Counts a consumer that is kept from skipping records, and logs the remedy once in a while. */
  readonly reportWait: (reason: WaitReason, fields: LogFields) => void;
};
