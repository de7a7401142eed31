import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '@hedgerow/testkit/services';
import { measureRig, type RigLevels } from './baseline.js';
import { Checker } from './checker.js';
import { startProducer } from './clients/producer.js';
import { readWhole } from './clients/rereader.js';
import { PATIENCE_MS, withWire } from './clients/wire.js';
import type { Log } from './log.js';
import { COLD_AFTER_MS, leaveOnlyInStore, portsInTurn, type Rig, type Setup, startRig } from './rig.js';

const BACKLOG_RECORDS = 160;

/** A set-up that is ready for seeds, which share it until one fails. */
export type Arena = Readonly<{
  setup: Setup;
  rig: Rig;
  /** About 1 MiB, old enough to be read by the cold path. */
  backlog: Log;
  baseline: RigLevels;
}>;

export async function openArena(setup: Setup): Promise<Arena> {
  const rig = await startRig(setup);
  const checker = new Checker();
  const stage = { seed: 0, nextPort: portsInTurn(rig), checker, slowdown: 1, note: () => {} };
  const backlog = await withWire(stage.nextPort(), (wire) => wire.createTopic('backlog'));
  const producer = startProducer(stage, backlog, { pauseMs: 20, maxValueBytes: 12_000 });
  await eventually(() => checker.counts.acknowledged >= BACKLOG_RECORDS, PATIENCE_MS).finally(() =>
    producer.stop(),
  );
  await leaveOnlyInStore(rig, backlog);
  const aged = sleep(COLD_AFTER_MS);
  await readWhole(stage, backlog);
  const [violation] = checker.violations;
  if (violation) throw new Error(`Before any fault, ${violation.detail}.`);
  await aged;
  return { setup, rig, backlog, baseline: await measureRig(rig) };
}
