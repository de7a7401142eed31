import { counter, gauge, histogram } from './instrument-table.js';

export const readerInstruments = {
  fetchDuration: histogram({
    name: 'hedgerow.fetch.duration',
    unit: 's',
    description: 'Time to answer the served partitions of a fetch, less any wait for new records',
    labels: { outcome: 'records, empty, failed' },
    inkless: { FetchRate: '', FetchTotalTime: '', FetchErrorRate: 'outcome="failed"' },
  }),
  assemblyDuration: histogram({
    name: 'hedgerow.assembly.duration',
    unit: 's',
    description: 'Time to verify and slice the batches of a fetch',
    inkless: { FetchCompletionTime: '' },
  }),
  partitionsPerFetch: histogram({
    name: 'hedgerow.fetch.partitions',
    description: 'Served partitions in a fetch',
    inkless: { FetchPartitionsPerFetchCount: '' },
  }),
  rowsPerPartition: histogram({
    name: 'hedgerow.fetch.partition.rows',
    description: 'Index rows chosen for each partition that has any, averaged over a fetch',
    inkless: { FetchBatchesPerPartitionCount: '' },
  }),
  responseSize: histogram({
    name: 'hedgerow.fetch.size',
    unit: 'By',
    description: 'Record bytes served in a fetch',
    inkless: { FetchResponseSize: '' },
  }),
  partialPartitions: counter({
    name: 'hedgerow.partition.partial',
    description: 'Partitions cut short by a slow or failed read',
    inkless: { PartitionPartialFetchRate: '' },
  }),
  forwardedPartitions: counter({
    name: 'hedgerow.forwarded.partitions',
    description: 'Partitions named in fetches to the broker',
    labels: {
      reason:
        'denied, not_indexed, below_start, beyond_end, withheld, gap, diverged, not_leader, index_behind, index, store, corrupt',
    },
    inkless: {
      PartitionStorageErrorRate: 'reason="store"',
      PartitionCorruptRecordRate: 'reason="corrupt"',
      PartitionControlPlaneErrorRate: 'reason="index"',
    },
  }),
  consumerWaits: counter({
    name: 'hedgerow.consumer.waits',
    description:
      'Times that a consumer was kept at an offset that the broker lacks, so that it skips nothing',
    labels: { reason: 'gap, withheld, unknown_topic, index, broker, store, corrupt' },
  }),
  damagedRows: counter({
    name: 'hedgerow.rows.damaged',
    description:
      'Rows that failed verification and were dropped from memory, whether or not a second read mended them',
  }),
  indexDuration: histogram({
    name: 'hedgerow.index.duration',
    unit: 's',
    description: 'Time of each index query',
    labels: { query: 'batches, logs, time', outcome: 'ok, failed' },
    inkless: {
      FindBatchesTime: 'query="batches"',
      FindBatchesErrorRate: 'query="batches", outcome="failed"',
    },
  }),
  indexUp: gauge({ name: 'hedgerow.index.up', description: '0 while the index is failing, else 1' }),
  waitingFetches: gauge({ name: 'hedgerow.fetch.waiting', description: 'Fetches waiting for new records' }),
  offsetDuration: histogram({
    name: 'hedgerow.list_offsets.duration',
    unit: 's',
    description: 'Time to look up the offsets of a ListOffsets request',
    labels: { outcome: 'ok, failed' },
    inkless: { FetchOffsetRate: '', FetchOffsetTotalTime: '', FetchOffsetErrorRate: 'outcome="failed"' },
  }),
};
