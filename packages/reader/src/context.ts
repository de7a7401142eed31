import type { ReaderSettings } from '@hedgerow/config';
import type { Instruments, readerInstruments } from '@hedgerow/metrics';
import type { Clock, Logger } from '@hedgerow/runtime';

/** What the reader's parts share. They read `settings` at each use, so a reload takes effect at once. */
export type ReaderContext = {
  settings: ReaderSettings;
  /** How many more index rows cursors may keep. Rows live on the heap, outside the byte budget. */
  spareRows: number;
  /** Settles when the last batch in line to be opened is done with. Decompressed bytes are outside it too. */
  decompressing: Promise<unknown>;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly instruments: Instruments<typeof readerInstruments>;
  /** Logs why a partition could not be served, at most once in a while. */
  readonly reportFailure: (fields: Record<string, unknown>) => void;
};
