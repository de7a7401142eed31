import { setTimeout as sleep } from 'node:timers/promises';
import { reasonOf, systemClock } from '@hedgerow/runtime';
import type { Metrics } from '@hedgerow/testkit/services';
import type { Arena } from './arena.js';
import { excesses, measureRig, type RigLevels } from './baseline.js';
import { Checker } from './checker.js';
import type { Stage } from './clients/actor.js';
import { readWhole } from './clients/rereader.js';
import { withWire } from './clients/wire.js';
import type { Scene } from './faults/fault.js';
import { checkAlive } from './faults/processes.js';
import { type HeapTrend, watchHeaps } from './heap-watch.js';
import { Random } from './random.js';
import { hedgerowsOf, leaveOnlyInStore, portsInTurn, scrape } from './rig.js';
import { type Plan, planFaults, type Step } from './schedule.js';
import { Workload } from './workload.js';

const SETTLE_MS = 45_000;
/** For faults that are late because earlier ones took longer than planned. */
const OVERTIME_MS = 10_000;
const PLANTED_LOSS = 10;
const SOAK_SLOWDOWN = 5;
/** A connection closed over an exception that nobody expected, or listeners that pile up. */
const INTERNAL_ERROR = /^.*("cause":"internal"|MaxListenersExceededWarning).*$/m;

export type SeedOptions = Plan & Readonly<{ plant: boolean }>;

export type SeedResult = Readonly<{
  seed: number;
  checker: Checker;
  steps: readonly Step[];
  clientLog: readonly string[];
  /** GETs by path, and bytes merged, as the last process of each reader and archiver counted them. */
  work: Readonly<{ hot: number; cold: number; mergedBytes: number }>;
  levels: RigLevels;
  /** Of a soak, by the name of the process. */
  heaps: Readonly<Record<string, HeapTrend>>;
  elapsedMs: number;
}>;

export async function runSeed(arena: Arena, seed: number, options: SeedOptions): Promise<SeedResult> {
  const { durationMs, plant, soak } = options;
  const { rig, backlog } = arena;
  const startedAt = systemClock.now();
  const checker = new Checker();
  const clientLog: string[] = [];
  const note = (line: string): void => void clientLog.push(`${new Date().toISOString()} ${line}`);
  const stage: Stage = {
    seed,
    nextPort: portsInTurn(rig),
    checker,
    slowdown: soak ? SOAK_SLOWDOWN : 1,
    note,
  };
  const lanes = planFaults(seed, rig, options);
  let work = { hot: 0, cold: 0, mergedBytes: 0 };
  let levels: RigLevels = {};
  let heaps: SeedResult['heaps'] = {};
  try {
    const workSince = await countWork(arena);
    // Acknowledged records vanish, and the checker is not told.
    if (plant) await withWire(stage.nextPort(), (wire) => wire.deleteRecords(backlog.topic, 0, PLANTED_LOSS));
    const workload = await Workload.start(stage, backlog, rig.archive !== undefined);
    try {
      await workload.untilReading();
      const faults = injectAll(lanes, durationMs, { stage, rig, workload, backlog });
      if (soak) heaps = await watchHeaps(rig, durationMs, faults);
      else await faults;
      checkAlive(rig, checker);
      await workload.drain();
    } finally {
      await workload.stop();
    }
    for (const log of [workload.live, workload.reborn, workload.transacted]) {
      if (!log || checker.violations.length > 0) break;
      await leaveOnlyInStore(rig, log);
      await readWhole(stage, log);
      await withWire(stage.nextPort(), (wire) => wire.deleteTopic(log));
    }
    if (workload.transacted) checker.judgeTransactions(workload.transacted);
    work = await workSince();
    if (checker.violations.length === 0) levels = await settle(arena, checker);
  } catch (error) {
    checker.fail('stuck', reasonOf(error));
  }
  checkAlive(rig, checker);
  for (const [name, { isFlat }] of Object.entries(heaps)) {
    if (!isFlat) checker.fail('leak', `the ${name}'s heap is not flat`);
  }
  for (const [name, hedgerow] of hedgerowsOf(rig)) {
    const [line] = hedgerow.stderr().match(INTERNAL_ERROR) ?? [];
    if (line) checker.fail('internal-error', `the ${name} logged ${line}`);
  }
  const steps = lanes.flat().sort((a, b) => a.plannedMs - b.plannedMs);
  return { seed, checker, steps, clientLog, work, levels, heaps, elapsedMs: systemClock.now() - startedAt };
}

async function injectAll(
  lanes: readonly Step[][],
  durationMs: number,
  scene: Omit<Scene, 'random'>,
): Promise<void> {
  const { seed, checker, note } = scene.stage;
  const startedAt = systemClock.now();
  const elapsedMs = (): number => Math.round(systemClock.now() - startedAt);
  const until = (dueMs: number): Promise<void> => sleep(Math.max(0, dueMs - elapsedMs()));
  const runLane = async (steps: readonly Step[]): Promise<void> => {
    for (const step of steps) {
      const { fault, plannedMs } = step;
      await until(plannedMs);
      if (checker.violations.length > 0 || elapsedMs() > durationMs + OVERTIME_MS) return;
      note(`FAULT ${fault.name}`);
      step.startedMs = elapsedMs();
      try {
        step.struck = await fault.inject({
          ...scene,
          random: new Random(seed, `${fault.name}@${plannedMs}`),
        });
      } catch (error) {
        checker.fail('stuck', `${fault.name}: ${reasonOf(error)}`);
      }
      step.endedMs = elapsedMs();
    }
  };
  await Promise.all(lanes.map(runLane));
  if (checker.violations.length === 0) await until(durationMs);
}

/** Counters start again with the process, so a kill hides the work before it. */
async function countWork({ rig }: Arena): Promise<() => Promise<SeedResult['work']>> {
  const scrapeAll = async (): Promise<Map<number, Metrics>> =>
    new Map(
      await Promise.all(hedgerowsOf(rig).map(async ([, each]) => [each.pid, await scrape(each)] as const)),
    );
  const before = await scrapeAll();
  return async () => {
    const after = [...(await scrapeAll())];
    const rise = (name: string, labels?: Record<string, string>): number =>
      after.reduce(
        (total, [pid, { sum }]) => total + sum(name, labels) - (before.get(pid)?.sum(name, labels) ?? 0),
        0,
      );
    const reads = (path: string): number => rise('hedgerow_store_requests_total', { path });
    return {
      hot: reads('hot'),
      cold: reads('cold'),
      mergedBytes: rise('hedgerow_archive_merged_bytes_total'),
    };
  };
}

async function settle({ rig, baseline }: Arena, checker: Checker): Promise<RigLevels> {
  const giveUpAt = systemClock.now() + SETTLE_MS;
  for (;;) {
    const levels = await measureRig(rig);
    const found = excesses(baseline, levels);
    const openReads = (await rig.store?.counters())?.getsInFlight;
    if (openReads) found.push(`the store still has ${openReads} reads open`);
    if (found.length > 0 && systemClock.now() < giveUpAt) continue;
    for (const excess of found) checker.fail('leak', excess);
    return levels;
  }
}
