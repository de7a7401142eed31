import { once } from 'node:events';
import { createServer } from 'node:http';
import { freePort, type Properties } from '@hedgerow/testkit/services';
import { catchUp, reread } from '../client/catch-up.js';
import { LOOPBACK } from '../client/connection.js';
import { STAY_HOT } from '../contenders.js';
import { MIXED } from '../data/layouts.js';
import type { Backlog } from '../data/loader.js';
import type { Intake } from '../measurement.js';
import type { Result, Rig, Server } from '../rig.js';
import { atMost, type Figure, noted, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, KIB } from '../stats.js';
import { loadCold, race, warmUpCold } from './backlogs.js';

const cpuRatio = (a: Result, b: Result): Figure =>
  ratio(a.serverCpuSecondsPerGib, b.serverCpuSecondsPerGib, ' s/GiB');

/** On a store with no delay, hedges would follow the scheduler's whims and add to the CPU at random. */
const UNHEDGED: Properties = { 'reader.hedge.budget.percent': 0 };

/** Cold reads, whole, from a store with no delay. */
function raceCold<Name extends string>(
  rig: Rig,
  label: string,
  servers: Record<Name, Server>,
  onePartition: boolean,
): Promise<Record<Name, Result>> {
  const mib = (onePartition ? 96 : 512) / rig.size(1, 8);
  const load = (): Promise<Backlog> => loadCold(rig, MIXED, mib, onePartition);
  return race(rig, label, servers, {
    profile: 'instant',
    rounds: rig.size(3, 1),
    maxSeconds: Infinity,
    load,
  });
}

export const clouds: Scenario = {
  name: 'clouds',
  title: 'CPU per GiB on S3, GCS and Azure',
  method:
    'The whole reader’s CPU time for a cold catch-up, with hedging off. One server in memory answers all three, ' +
    'at once and without TLS. S3 and Azure sign their requests; GCS is anonymous. Large reads are whole objects of 1 to ' +
    '8 MiB, and small ones are one partition’s 64 to 256 KiB.',
  async run(rig) {
    const { endpoint, properties } = rig.store;
    const withoutS3: Properties = Object.fromEntries(Object.keys(properties).map((key) => [key, undefined]));
    const readers = await rig.startReaders({
      S3: UNHEDGED,
      GCS: {
        ...withoutS3,
        ...UNHEDGED,
        'inkless.storage.gcs.bucket.name': 'hedgerow',
        'inkless.storage.gcs.endpoint.url': endpoint,
        'inkless.storage.gcs.credentials.default': false,
      },
      Azure: {
        ...withoutS3,
        ...UNHEDGED,
        'inkless.storage.azure.container.name': 'hedgerow',
        'inkless.storage.azure.account.name': 'account',
        'inkless.storage.azure.account.key': btoa('test-account-key'),
        'inkless.storage.azure.endpoint.url': `${endpoint}/account`,
      },
    });
    await warmUpCold(rig, readers, 'instant');
    const rows: Row[] = [];
    for (const label of ['Large reads', 'Small reads']) {
      const results = await raceCold(rig, label, readers, label === 'Small reads');
      for (const cloud of ['GCS', 'Azure'] as const) {
        rows.push(atMost(`${label}: ${cloud} over S3`, cpuRatio(results[cloud], results.S3), 1.5));
      }
    }
    return rows;
  },
};

export const tracing: Scenario = {
  name: 'tracing',
  title: 'Tracing on against off',
  method:
    'Every trace is sampled, and sent over OTLP to a server that discards it. The store has no delay, and hedging is off.',
  async run(rig) {
    let exportedBytes = 0;
    const collector = createServer((request, response) => {
      request.on('data', ({ length }: Buffer) => (exportedBytes += length)).on('end', () => response.end());
    });
    const port = await freePort();
    await once(collector.listen(port, LOOPBACK), 'listening');
    rig.onClose(() => collector.close());
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://${LOOPBACK}:${port}` };
    const [on, off] = await Promise.all([
      rig.startReader('on', { ...STAY_HOT, ...UNHEDGED }, { env }),
      rig.startReader('off', { ...STAY_HOT, ...UNHEDGED }),
    ]);
    const readers = { on, off };
    await warmUpCold(rig, readers, 'instant');
    const cold = await raceCold(rig, 'Small cold reads', readers, true);

    const topic = await rig.loader.addTopic({ layout: MIXED, cycles: rig.size(8, 2), age: 'hot' });
    const read = (each: number): Promise<Intake> =>
      reread(each, topic, rig.size(0.7, 0.1), { partitions: [0] });
    await rig.warmUp(readers, 'instant', (each) => catchUp(each, topic).then(() => read(each)));
    const hot = await rig.compare(
      'Cached 1 MiB fetches',
      readers,
      { rounds: rig.size(4, 1), profile: 'instant' },
      read,
    );
    await rig.stopProcess(on.process);
    if (exportedBytes === 0) throw new Error('The reader exported no traces');
    return [
      noted('Small cold reads: CPU, on over off', cpuRatio(cold.on, cold.off)),
      noted('Cached 1 MiB fetches: CPU, on over off', cpuRatio(hot.on, hot.off)),
      noted(
        'Cached 1 MiB fetches: speed, on over off',
        ratio(hot.on.mibPerSecond, hot.off.mibPerSecond, ' MiB/s'),
      ),
      noted('Traces exported', `${figure(exportedBytes / KIB)} KiB`),
    ];
  },
};
