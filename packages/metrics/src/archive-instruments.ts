import { counter, gauge, histogram } from './instrument-table.js';

const labels = { topic: 'the archived topics' };

export const archiveInstruments = {
  storedBytes: counter({
    name: 'hedgerow.archive.stored.bytes',
    unit: 'By',
    description: 'Record bytes committed to the archive',
    labels,
  }),
  size: gauge({
    name: 'hedgerow.archive.size.bytes',
    unit: 'By',
    description: 'What the archive holds',
    labels,
  }),
  lag: gauge({
    name: 'hedgerow.archive.lag',
    description: 'Offsets below the broker’s last stable offset that are not archived yet',
    labels,
  }),
  partitions: gauge({
    name: 'hedgerow.archive.partitions',
    description: 'Partitions of the selected topics',
    labels: { ...labels, state: 'following, retrying, stopped, refused' },
  }),
  lostOffsets: counter({
    name: 'hedgerow.archive.lost.offsets',
    description: 'Offsets that the broker deleted before they were archived',
    labels,
  }),
  objects: counter({
    name: 'hedgerow.archive.objects',
    description: 'Objects written. A conflict means that another archiver or a trim got to a partition first',
    labels: { outcome: 'committed, conflict, failed' },
  }),
  storeTime: histogram({
    name: 'hedgerow.archive.store.duration',
    unit: 's',
    description: 'From closing an object to its commit',
  }),
};
