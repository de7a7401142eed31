import { counter, gauge } from './instrument-table.js';

export const serverInstruments = {
  connections: gauge({ name: 'hedgerow.connections', description: 'Open client connections' }),
  brokerUp: gauge({
    name: 'hedgerow.broker.up',
    description: '1 if the broker answered the last probe, else 0',
  }),
  dropped: counter({
    name: 'hedgerow.connections.dropped',
    description: 'Client connections that the reader closed',
    labels: { cause: 'malformed, limit, idle, stalled, broker, name, certificate, internal' },
  }),
  requests: counter({
    name: 'hedgerow.requests',
    description: 'Client requests',
    labels: { api: 'Kafka’s API names' },
  }),
  forwardedBytes: counter({
    name: 'hedgerow.forwarded.bytes',
    unit: 'By',
    description: 'Record bytes that came from the broker',
  }),
  sessionEvictions: counter({
    name: 'hedgerow.sessions.evicted',
    description: 'Fetch sessions that gave up their partitions because other requests needed the room',
  }),
  refusedPartitions: counter({
    name: 'hedgerow.refused.partitions',
    description:
      'Partitions answered with an error because neither the reader nor the broker could serve them',
  }),
};
