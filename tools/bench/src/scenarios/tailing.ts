import { Child, eventually } from '@hedgerow/testkit/services';
import type { LatencyProfile } from '@hedgerow/testkit/slow-store';
import { Tail } from '../client/tail.js';
import { DEFAULTS } from '../contenders.js';
import { MIXED } from '../data/layouts.js';
import { programCommand } from '../programs/run.js';
import type { Result } from '../rig.js';
import { atMost, noted, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, GIB, MIB } from '../stats.js';
import { loadCold, warmUpCold } from './backlogs.js';

/** `standard` without its spread, so that "one GET" is one number. */
const STEADY = { firstByte: { medianMs: 27, sigma: 0 }, mibPerSecond: 80 } satisfies LatencyProfile;
const GET_MS = STEADY.firstByte.medianMs + 1000 / STEADY.mibPerSecond;

export const waiting: Scenario = {
  name: 'waiting',
  title: '1,000 waiting consumers',
  method:
    'Each consumer has a connection and waits on one of 64 partitions. About four times a second, the client’s process commits a ' +
    `1 MiB object with a 16 KiB batch for each partition. Every GET takes ${GET_MS} ms. Latency runs from just before the ` +
    'commit, and includes the time that one client process takes over 1,000 answers. Deliveries of one commit are not independent samples.',
  async run(rig) {
    const reader = await rig.startReader('default', DEFAULTS);
    const queries = async (): Promise<number> =>
      (await reader.process.metrics()).sum('hedgerow_index_duration_seconds_count');
    const run = async (
      label: string,
      consumers: number,
      commits: number,
    ): Promise<Result & { queryRate: number }> => {
      rig.progress(label);
      await rig.useProfile(STEADY);
      // An interval that is no multiple of the reader's poll, so that commits meet it at every phase.
      const tailing = { topics: 1, partitions: 64, consumers, commits, intervalMs: 253 };
      const tail = await Tail.open(rig.loader, [reader.port], tailing);
      const before = await queries();
      const result = rig.record(label, await rig.measure([reader], () => tail.run()));
      return { ...result, queryRate: ((await queries()) - before) / result.seconds };
    };
    if (rig.size(true, false)) await run('warm-up', 1000, 8);
    const few = await run('10 consumers', 10, rig.size(30, 3));
    const many = await run('1,000 consumers', 1000, rig.size(100, 4));
    const delay = { value: many.p99, unit: ' ms', from: `one GET is ${GET_MS} ms` };
    return [
      atMost('Commit to delivery, p99', delay, GET_MS + 30),
      atMost(
        'Index queries a second, 1,000 consumers over 10',
        ratio(many.queryRate, few.queryRate, ''),
        1.1,
      ),
    ];
  },
};

/** Enough for a round at the speed of the cache on a small machine. */
const BACKFILL_GIB = 16;

export const tailDuringBackfill: Scenario = {
  name: 'backfill',
  title: 'Tail consumers during a backfill, `standard`',
  method:
    'Ten consumers each tail a topic of their own, which gets a 1 MiB object every 150 ms. Latency runs from just before a ' +
    'commit to delivery. The backfill is another process that reads all partitions of a cold topic flat out, through the same reader.',
  async run(rig) {
    const reader = await rig.startReader('default', DEFAULTS);
    await warmUpCold(rig, { reader }, 'standard');
    const tailing = { topics: 10, partitions: 16, consumers: 1, commits: rig.size(50, 3), intervalMs: 150 };
    const contenders = { undisturbed: false, 'during a backfill': true };
    const results = await rig.interleave('tail', contenders, rig.size(3, 1), async (disturbed, round) => {
      await rig.useProfile('standard', round);
      const tail = await Tail.open(rig.loader, [reader.port], tailing);
      if (!disturbed) return rig.measure([reader], () => tail.run());
      const backlog = await loadCold(rig, MIXED, (rig.size(BACKFILL_GIB, 4) * GIB) / MIB);
      const backfill = new Child(programCommand('backfill.ts', { port: reader.port, backlog }));
      await eventually(() => backfill.stdout.includes('ready'));
      const measurement = await rig.measure([reader], () => tail.run());
      if (!backfill.running) throw new Error(`The backfill ended early: ${backfill.stderr}`);
      await backfill.wait(0);
      return measurement;
    });
    const { undisturbed, 'during a backfill': disturbed } = results;
    const downloadSpeed = disturbed.downloadedPerDelivered * disturbed.mibPerSecond;
    return [
      atMost('p99, disturbed over undisturbed', ratio(disturbed.p99, undisturbed.p99, ' ms'), 1.5),
      noted('p50, disturbed over undisturbed', ratio(disturbed.p50, undisturbed.p50, ' ms')),
      noted('Downloads during the backfill', `${figure(downloadSpeed)} MiB/s`),
    ];
  },
};
