import { setTimeout as sleep } from 'node:timers/promises';
import { reasonOf, systemClock } from '@hedgerow/runtime';
import type { Arena } from './arena.js';
import { excesses, measureRig, type RigLevels } from './baseline.js';
import { Checker } from './checker.js';
import type { Stage } from './clients/actor.js';
import { readWhole } from './clients/rereader.js';
import { withWire } from './clients/wire.js';
import type { Scene } from './faults/fault.js';
import { checkAlive } from './faults/processes.js';
import { Random } from './random.js';
import { hedgerowsOf, leaveOnlyInStore, scrape } from './rig.js';
import { planFaults, type Step } from './schedule.js';
import { Workload } from './workload.js';

const SETTLE_MS = 45_000;
/** For faults that are late because earlier ones took longer than planned. */
const OVERTIME_MS = 10_000;
const PLANTED_LOSS = 10;
/** A connection closed over an exception that nobody expected, or listeners that pile up. */
const INTERNAL_ERROR = /^.*("cause":"internal"|MaxListenersExceededWarning).*$/m;

export type SeedOptions = Readonly<{ durationMs: number; plant: boolean }>;

export type SeedResult = Readonly<{
  seed: number;
  checker: Checker;
  steps: readonly Step[];
  clientLog: readonly string[];
  /** GETs of the reader's last process, by path. */
  reads: Readonly<{ hot: number; cold: number }>;
  levels: RigLevels;
  elapsedMs: number;
}>;

export async function runSeed(
  arena: Arena,
  seed: number,
  { durationMs, plant }: SeedOptions,
): Promise<SeedResult> {
  const { rig, backlog } = arena;
  const startedAt = systemClock.now();
  const checker = new Checker();
  const clientLog: string[] = [];
  const note = (line: string): void => void clientLog.push(`${new Date().toISOString()} ${line}`);
  const stage: Stage = { seed, port: rig.reader.port, checker, note };
  const lanes = planFaults(seed, durationMs, rig);
  const reads = { hot: 0, cold: 0 };
  let levels: RigLevels = {};
  try {
    const readsSince = await countReads(arena);
    // Acknowledged records vanish, and the checker is not told.
    if (plant) await withWire(stage.port, (wire) => wire.deleteRecords(backlog.topic, 0, PLANTED_LOSS));
    const workload = await Workload.start(stage, backlog);
    try {
      await workload.untilReading();
      await injectAll(lanes, durationMs, { stage, rig, workload, backlog });
      checkAlive(rig, checker);
      await workload.drain();
    } finally {
      await workload.stop();
    }
    Object.assign(reads, await readsSince());
    for (const log of [workload.live, workload.reborn]) {
      if (checker.violations.length > 0) break;
      await leaveOnlyInStore(rig, log);
      await readWhole(stage, log);
      await withWire(stage.port, (wire) => wire.deleteTopic(log));
    }
    if (checker.violations.length === 0) levels = await settle(arena, checker);
  } catch (error) {
    checker.fail('stuck', reasonOf(error));
  }
  checkAlive(rig, checker);
  for (const [name, hedgerow] of hedgerowsOf(rig)) {
    const [line] = hedgerow.stderr().match(INTERNAL_ERROR) ?? [];
    if (line) checker.fail('internal-error', `the ${name} logged ${line}`);
  }
  const steps = lanes.flat().sort((a, b) => a.plannedMs - b.plannedMs);
  return { seed, checker, steps, clientLog, reads, levels, elapsedMs: systemClock.now() - startedAt };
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

/** Counters start again with the process, so a kill hides the reads before it. */
async function countReads({ rig: { reader } }: Arena): Promise<() => Promise<SeedResult['reads']>> {
  const { pid } = reader;
  const before = await scrape(reader);
  return async () => {
    const after = await scrape(reader);
    const rise = (path: string): number => {
      const [first = 0, last = 0] = [before, after].map(({ sum }) =>
        sum('hedgerow_store_requests_total', { path }),
      );
      return reader.pid === pid ? last - first : last;
    };
    return { hot: rise('hot'), cold: rise('cold') };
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
