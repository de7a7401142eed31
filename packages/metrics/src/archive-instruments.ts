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
    description: 'Offsets below the broker’s high watermark that are not archived yet',
    labels,
  }),
  lagAge: gauge({
    name: 'hedgerow.archive.lag.age',
    unit: 's',
    description: 'The age of the oldest record that is not archived yet, by its timestamp',
    labels,
  }),
  brokerRetention: gauge({
    name: 'hedgerow.archive.broker.retention',
    unit: 's',
    description: 'The topic’s retention.ms at the broker. Absent when that is unlimited',
    labels,
  }),
  openGaps: gauge({
    name: 'hedgerow.archive.open.gaps',
    description: 'Gaps that nobody has accepted. Consumers wait at each',
    labels,
  }),
  divergences: counter({
    name: 'hedgerow.archive.divergences',
    description: 'Times that an archive was cut back because the broker had lost records',
    labels,
  }),
  mergedBytes: counter({
    name: 'hedgerow.archive.merged.bytes',
    unit: 'By',
    description: 'Record bytes that merges have rewritten',
  }),
  partitions: gauge({
    name: 'hedgerow.archive.partitions',
    description: 'Partitions of the selected topics',
    labels: { ...labels, state: 'following, retrying, withheld, refused' },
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
