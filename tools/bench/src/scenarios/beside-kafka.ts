import { Metadata } from '@hedgerow/protocol';
import { catchUp, reread } from '../client/catch-up.js';
import type { Connection } from '../client/connection.js';
import { Consumer } from '../client/consumer.js';
import { REAL_CLIENTS } from '../client/real-clients.js';
import { timeRequests } from '../client/requests.js';
import { STAY_HOT } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import { atLeast, atMost, noted, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, KIB, MIB, sum } from '../stats.js';
import { fillKafkaTopic, produce, sharedBroker } from './kafka.js';

export const realClients: Scenario = {
  name: 'clients',
  title: 'Cached reads with real clients, against Apache Kafka',
  method:
    'Each client rereads the same 256 MiB of 16 KiB batches in 16 partitions, from the reader’s cache and from Kafka’s ' +
    'page cache, after one untimed pass. Fetch sizes are the client’s defaults. kcat’s times include its start and exit, and ' +
    'its queue is made large enough never to fill. A server’s CPU per GiB covers the untimed pass and the client’s start too.',
  async run(rig) {
    const layout = uniform(16, 4 * MIB);
    const topic = await rig.loader.addTopic({ layout, cycles: rig.size(64, 8), age: 'hot' });
    const batch = rig.loader.batch(layout.batchBytes);
    const contenders = {
      Hedgerow: { server: await rig.startReader('default', STAY_HOT), backlog: topic },
      Kafka: {
        server: await sharedBroker(rig),
        backlog: await fillKafkaTopic(rig, 'cached', { partitions: 16, batch, bytes: topic.bytes }),
      },
    };
    rig.progress('warming up');
    for (const { server, backlog } of Object.values(contenders)) {
      await catchUp(server.port, backlog);
      await reread(server.port, backlog, rig.size(3, 0));
    }
    const rows: Row[] = [];
    for (const [label, client] of Object.entries(REAL_CLIENTS)) {
      const results = await rig.interleave(label, contenders, rig.size(2, 1), async ({ server, backlog }) => {
        let timed = { passes: 0, seconds: 0 };
        const whole = await rig.measure([server], async () => {
          timed = await client(server.port, backlog, rig.size(3, 0.01));
          const checkedOffsets = (timed.passes + 1) * sum(backlog.endOffsets);
          return { bytes: timed.passes * backlog.bytes, checkedOffsets, latenciesMs: [] };
        });
        const timedShare = timed.seconds / whole.seconds;
        return {
          ...whole,
          seconds: timed.seconds,
          serverCpuSeconds: (whole.serverCpuSeconds * timed.passes) / (timed.passes + 1),
          clientCpuSeconds: whole.clientCpuSeconds * timedShare,
          idleCpuSeconds: whole.idleCpuSeconds * timedShare,
        };
      });
      const { Hedgerow: ours, Kafka: theirs } = results;
      rows.push(
        atLeast(`${label}: speed over Kafka’s`, ratio(ours.mibPerSecond, theirs.mibPerSecond, ' MiB/s'), 0.9),
        noted(
          `${label}: server CPU over Kafka’s`,
          ratio(ours.serverCpuSecondsPerGib, theirs.serverCpuSecondsPerGib, ' s/GiB'),
        ),
      );
    }
    return rows;
  },
};

export const forwarding: Scenario = {
  name: 'forwarding',
  title: 'Forwarded requests, against Apache Kafka',
  method: 'One request after another, straight to the broker and through `serve`. Batches are 1 KiB.',
  async run(rig) {
    const direct = await sharedBroker(rig);
    const batch = rig.loader.batch(KIB);
    const [read, written] = [
      await fillKafkaTopic(rig, 'forwarded-reads', { partitions: 1, batch, bytes: KIB }),
      await fillKafkaTopic(rig, 'forwarded-writes', { partitions: 1, batch, bytes: 0 }),
    ];
    const servers = {
      direct,
      forwarded: await rig.startReader('serve', { 'reader.bootstrap.servers': direct.address }),
    };
    const requests: Record<string, (connection: Connection) => Promise<unknown>> = {
      Produce: (connection) => produce(connection, written.name, 1, batch),
      Metadata: (connection) => connection.request(Metadata, 12, { topics: [{ name: read.name }] }),
      'Fetch of a topic that is not archived': (connection) => {
        const consumer = new Consumer(connection, read.name);
        consumer.positions.set(0, 0);
        return consumer.next();
      },
    };
    const rows: Row[] = [];
    for (const [label, ask] of Object.entries(requests)) {
      await rig.warmUp(servers, 'instant', (port) => timeRequests(port, rig.size(3000, 50), ask));
      const results = await rig.compare(
        label,
        servers,
        { rounds: rig.size(10, 1), profile: 'instant' },
        async (port) => {
          const intake = await timeRequests(port, rig.size(200, 50), ask);
          return { ...intake, checkedOffsets: label.startsWith('Fetch') ? intake.latenciesMs.length : 0 };
        },
      );
      const [through, straight] = [results.forwarded.p50, results.direct.p50];
      const added = {
        value: through - straight,
        unit: ' ms',
        from: `${figure(through)} against ${figure(straight)} ms`,
      };
      rows.push(atMost(`${label}: added at the median`, added, 0.3));
    }
    return rows;
  },
};
