import { setTimeout as sleep } from 'node:timers/promises';
import { encodeBatch } from '@hedgerow/protocol';
import type { Hedgerow } from '@hedgerow/testkit/services';
import { catchUp } from '../client/catch-up.js';
import { type Server, withConnection } from '../client/connection.js';
import type { Contender } from '../contenders.js';
import type { Backlog } from '../data/backlog.js';
import { createKafkaTopic, produce } from '../data/kafka-topics.js';
import { getsPerGib, mean, perTurn, rate, ratio, speed } from '../figures.js';
import type { Intake, Measurement } from '../measurement.js';
import type { Rig } from '../rig.js';
import { atLeast, atMost, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { GIB, MIB, times } from '../stats.js';
import { nowMs, sleepUntil } from '../time.js';
import { type Archive, newArchive, untilStored } from './archives.js';
import { javaOf } from './clients.js';

const MERGE_AFTER = 'reader.archive.merge.after.ms';
const WRITTEN = 'Times that each record is written';
/** The least that can be set. It stands in for the minute after which data is cold by default. */
const COLD_AFTER_SECONDS = 10;

/** `coldAtMs` is when its last object stops being recent. */
type Stored = Readonly<{ archive: Archive; backlog: Backlog; coldAtMs: number }>;

const coldFromNow = (): number => nowMs() + 1000 * (COLD_AFTER_SECONDS + 0.5);

async function readCold(
  rig: Rig,
  label: string,
  { archive: { reader }, coldAtMs }: Stored,
  rounds: number,
  work: (server: Server, round: number) => Promise<Intake>,
): Promise<Measurement[]> {
  await sleepUntil(coldAtMs);
  const settings = {
    ...reader.settings,
    'inkless.consume.cache.expiration.lifespan.sec': COLD_AFTER_SECONDS,
  };
  const current: Contender = { ...reader, settings };
  return (await rig.race({ current }, { label, rounds, profile: 'standard' }, work)).current;
}

/** Waits until merging has begun and then done nothing for `quietMs`. The seconds leave out that last wait. */
async function untilMerged(archiver: Hedgerow, quietMs: number): Promise<Intake> {
  const startedAt = nowMs();
  let [bytes, changedAt] = [0, startedAt];
  while (bytes === 0 || nowMs() - changedAt < quietMs) {
    await sleep(100);
    const merged = (await archiver.metrics()).sum('hedgerow_archive_merged_bytes_total');
    if (merged > bytes) [bytes, changedAt] = [merged, nowMs()];
  }
  return { bytes, latenciesMs: [], seconds: (changedAt - startedAt) / 1000 };
}

const PARTITIONS = 64;
/** Two objects' worth. An archiver further behind would fetch long runs of one partition, which need no merging. */
const MAX_LAG_MIB = 64;

/** Archives a topic while it is being written, so that every object mixes all partitions. */
async function archiveLive(rig: Rig, mib: number): Promise<Stored> {
  rig.progress(`archiving ${mib} MiB`);
  await rig.useProfile('instant');
  const { name } = await createKafkaTopic(rig.services, PARTITIONS);
  const batch = rig.loader.batch(MIB / PARTITIONS);
  const archive = await newArchive(rig, name);
  const archiver = await rig.startArchiver('current', {
    ...archive.settings,
    [MERGE_AFTER]: -1,
    'reader.archive.flush.ms': 1000,
  });
  await withConnection(rig.broker, async (connection) => {
    for (let sentMib = 0; sentMib < mib; sentMib++) {
      if (sentMib % 16 === 0) await untilStored(archiver, (sentMib - MAX_LAG_MIB) * MIB);
      await produce(connection, name, PARTITIONS, batch);
    }
  });
  await untilStored(archiver, mib * MIB);
  await rig.processes.stop(archiver);
  const backlog = { name, bytes: mib * MIB, endOffsets: times(PARTITIONS, () => mib * batch.records) };
  return { archive, backlog, coldAtMs: coldFromNow() };
}

/** Its bytes are the archive's, and its count is the bytes that were rewritten. */
async function mergeAll(rig: Rig, { archive, backlog }: Stored): Promise<Measurement[]> {
  const course = { label: `merging ${backlog.bytes / MIB} MiB`, rounds: 1, profile: 'standard' } as const;
  const { current } = await rig.takeTurns({ current: archive }, course, async ({ settings }) => {
    const archiver = await rig.startArchiver('current', { ...settings, [MERGE_AFTER]: 1 });
    const turn = await rig.measure([archiver], () => untilMerged(archiver, 3000));
    await rig.processes.stop(archiver);
    return { ...turn, bytes: backlog.bytes, count: turn.bytes };
  });
  return current;
}

export const merging: Scenario = {
  name: 'merging',
  title: 'A merged archive of 64 partitions',
  method:
    'A topic of 128 MiB, and then one of 1,280, is archived as it is written, in objects that mix all its partitions. A new ' +
    'archiver finds them all due for merging. Java consumers then read the larger archive cold: one partition, which is ' +
    '20 MiB, the whole topic, and as much of the whole topic as one partition holds.',
  seconds: 55,
  async run(rig) {
    const java = await javaOf(rig);
    const mib = rig.size(128, 40);
    const small = await mergeAll(rig, await archiveLive(rig, mib));
    await rig.emptyStore();
    const stored = await archiveLive(rig, 10 * mib);
    const large = await mergeAll(rig, stored);
    const secondsPerGib = (turns: readonly Measurement[]) =>
      rate(
        turns,
        ' s/GiB',
        ({ seconds }) => seconds,
        ({ count = 0 }) => count / GIB,
      );
    rig.report(
      atMost(
        WRITTEN,
        perTurn(large, '', ({ bytes, count = 0 }) => 1 + count / bytes),
        3,
      ),
      atMost(
        'Time per GiB rewritten, at ten times the size',
        ratio(secondsPerGib(large), secondsPerGib(small)),
        1.2,
      ),
    );

    const {
      name: topic,
      bytes,
      endOffsets: [recordsEach = 0],
    } = stored.backlog;
    const read = (
      label: string,
      rounds: number,
      partitions: number,
      shares: number,
    ): Promise<Measurement[]> =>
      readCold(rig, label, stored, rounds, async (server) => {
        const { records, seconds } = await java.read(server, {
          topic,
          partitions,
          records: shares * recordsEach,
        });
        return { bytes: (bytes * records) / (PARTITIONS * recordsEach), latenciesMs: [], seconds };
      });
    const one = await read('one partition', 3, 1, 1);
    const whole = await read('the whole topic', 1, PARTITIONS, PARTITIONS);
    const asMuch = await read('as much of the whole topic', 3, PARTITIONS, 1);
    rig.report(
      atMost('One partition: GETs per GiB', getsPerGib(one), 300),
      atLeast('One partition: speed over the whole topic’s', ratio(speed(one), speed(whole)), 0.8),
      noted('The same, over as few bytes of the whole topic', ratio(speed(one), speed(asMuch))),
    );
  },
};

const DAY_MS = 24 * 3600 * 1000;
const RECORD_INTERVAL_MS = 5000;
/** An hour passes in a second. */
const SPEED_UP = 3600;
/** Hedgerow's default, and the age at which it merges an object for the last time. */
const [MERGE_AFTER_MS, LAST_MERGE_MS] = [15 * 60_000, 6 * 3600 * 1000];

export const quietDay: Scenario = {
  name: 'quiet-day',
  title: 'A day of one record every 5 s',
  method:
    `The day passes in 24 s, with the archiver’s timers for flushing and merging ${SPEED_UP} times as quick, so ` +
    'that it is merged as it grows. Once merging has ended, the minimal client reads the 3 MB cold.',
  seconds: 38,
  async run(rig) {
    const { name } = await createKafkaTopic(rig.services, 1);
    const archive = await newArchive(rig, name);
    const archiver = await rig.startArchiver('current', {
      ...archive.settings,
      [MERGE_AFTER]: MERGE_AFTER_MS / SPEED_UP,
      'reader.archive.flush.ms': 1,
    });
    const records = DAY_MS / RECORD_INTERVAL_MS / rig.size(1, 8);
    const [firstTimestamp, startedAt] = [Date.now() - DAY_MS, nowMs()];
    const value = Buffer.alloc(104, 'x');
    let bytes = 0;
    rig.progress('archiving');
    await withConnection(rig.broker, async (connection) => {
      for (let record = 0; record < records; record++) {
        const sinceMs = record * RECORD_INTERVAL_MS;
        const batch = encodeBatch([{ value }], { timestamp: BigInt(firstTimestamp + sinceMs) });
        await sleepUntil(startedAt + sinceMs / SPEED_UP);
        await produce(connection, name, 1, { bytes: batch, records: 1 });
        bytes += batch.length;
      }
    });
    await untilStored(archiver, bytes);
    const stored = { archive, backlog: { name, bytes, endOffsets: [records] }, coldAtMs: coldFromNow() };
    const merged = await untilMerged(archiver, LAST_MERGE_MS / SPEED_UP + 1000);
    await rig.processes.stop(archiver);
    const turns = await readCold(rig, 'reading', stored, 1, (server) => catchUp(server, stored.backlog));
    rig.report(
      atMost(
        'GETs to read it',
        perTurn(turns, '', ({ gets }) => gets),
        10,
      ),
      atMost(WRITTEN, mean([1 + merged.bytes / bytes], ''), 3),
    );
  },
};
