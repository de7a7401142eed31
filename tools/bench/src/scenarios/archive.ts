import { setTimeout as sleep } from 'node:timers/promises';
import { loadConfig } from '@hedgerow/config';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { openStore } from '@hedgerow/storage';
import { catchUp } from '../client/catch-up.js';
import type { Intake } from '../measurement.js';
import type { Rig } from '../rig.js';
import { atLeast, atMost, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, KIB, MIB, times } from '../stats.js';
import { fillKafkaTopic, sharedBroker } from './kafka.js';

const TOPIC = 'archived';
const TIMEOUT_MS = 120_000;

const moved = (bytes: number): Intake => ({ bytes, checkedOffsets: 0, latenciesMs: [] });

/** Uploads and nothing else, with the archiver's default object size and number of uploads at once. */
async function writeStore(rig: Rig, bytes: number): Promise<Intake> {
  const overrides = Object.entries(rig.store.properties).map(([key, value]) => `${key}=${value}`);
  const { storage, archive, produce } = loadConfig({ command: 'dev', overrides, env: {} }).config;
  const maxConnections = produce.uploadConcurrency;
  const store = await openStore(storage, { clock: systemClock, logger: silentLogger, maxConnections });
  const body = Buffer.alloc(archive.flushBytes, 1);
  let written = 0;
  const upload = async (slot: number): Promise<void> => {
    while (written < bytes) {
      written += body.length;
      await store.write(`ceiling-${slot}`, [body], AbortSignal.timeout(TIMEOUT_MS));
    }
  };
  await Promise.all(times(maxConnections, upload)).finally(() => store.close());
  return moved(written);
}

export const archive: Scenario = {
  name: 'archive',
  title: 'Archiving from Apache Kafka, `standard`',
  method:
    'A topic of 2 GiB in 16 partitions is read by the minimal client, and as much is written to the store through the S3 ' +
    'SDK, each alone. A new archiver is then timed from its first health check to its last commit, sharing the cores with ' +
    'broker and store. Last, the topic is read through `serve`, while Kafka counts the record bytes that it sends.',
  async run(rig) {
    const broker = await sharedBroker(rig);
    const bytes = rig.size(2048, 128) * MIB;
    const backlog = await fillKafkaTopic(rig, TOPIC, {
      partitions: 16,
      batch: rig.loader.batch(16 * KIB),
      bytes,
    });
    await rig.warmUp([broker], 'instant', (port) => catchUp(port, backlog));
    await writeStore(rig, 1);
    await rig.useProfile('standard');
    rig.progress('reading the broker, then writing the store');
    const reading = rig.record(
      'reading the broker',
      await rig.measure([broker], () => catchUp(broker.port, backlog)),
    );
    const writing = rig.record('writing the store', await rig.measure([], () => writeStore(rig, bytes)));

    rig.progress('archiving');
    const settings = { 'reader.bootstrap.servers': broker.address, 'reader.archive.topics': TOPIC };
    const archiver = await rig.startProcess('archive', 'archiver', settings, { waitFor: '/healthz' });
    const untilArchived = async (): Promise<Intake> => {
      const deadline = performance.now() + TIMEOUT_MS;
      while ((await archiver.metrics()).sum('hedgerow_archive_stored_bytes_total') < bytes) {
        if (performance.now() > deadline)
          throw new Error(`The archiver did not finish:\n${archiver.stderr().slice(-1000)}`);
        await sleep(50);
      }
      return moved(bytes);
    };
    const archiving = rig.record('archiving', await rig.measure([archiver], untilArchived));
    await rig.stopProcess(archiver);

    rig.progress('backfilling');
    const reader = await rig.startReader('serve', settings);
    const sentBefore = await broker.bytesOut();
    if (!(sentBefore >= bytes)) throw new Error('Kafka’s count of bytes sent cannot be read');
    const backfill = rig.record('backfill', await rig.measure([reader], () => catchUp(reader.port, backlog)));
    const sent = (await broker.bytesOut()) - sentBefore;

    const speeds = [archiving, reading, writing].map(({ mibPerSecond }) => figure(mibPerSecond));
    const share = {
      value: archiving.mibPerSecond / Math.min(reading.mibPerSecond, writing.mibPerSecond),
      unit: 'x',
      from: `${speeds[0]} MiB/s; reading ${speeds[1]}, writing ${speeds[2]}`,
    };
    return [
      atLeast('Archiving speed over the slower of reading and writing', share, 0.7),
      atMost('The broker’s share of a backfill’s bytes', { value: (100 * sent) / bytes, unit: '%' }, 1),
      noted('Backfill speed', { value: backfill.mibPerSecond, unit: ' MiB/s' }),
    ];
  },
};
