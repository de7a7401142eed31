import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '@hedgerow/testkit/services';
import { type Log, PARTITIONS } from '../log.js';
import { Random } from '../random.js';
import { Actor, type Stage } from './actor.js';
import { Pass } from './pass.js';
import { PATIENCE_MS, Wire, withWire } from './wire.js';

const FETCHES_PER_PASS = 8;
const PAUSE_MS = 50;

/** Reads short stretches all over a log, which keeps the store busy. Its connection outlives a topic. */
export function startRereader(stage: Stage, currentLog: () => Log): Actor {
  const name = `rereader of ${currentLog().topic}`;
  const random = new Random(stage.seed, name);
  const wire = new Wire(stage.nextPort());
  let log = currentLog();
  let unwarned = new Set<number>();
  const step = async (stop: AbortSignal): Promise<void> => {
    if (log !== currentLog()) unwarned = new Set(PARTITIONS);
    log = currentLog();
    const earliest = await wire.earliest(log.topic);
    const pass = new Pass(wire, stage.checker, log, earliest, unwarned);
    for (const [partition, offset] of earliest) {
      const { end } = log.partition(partition);
      if (offset < end && random.share() < 0.7) pass.seek(partition, random.between(offset, end));
    }
    for (let count = 0; count < FETCHES_PER_PASS && !stop.aborted && !log.deleted; count++) {
      await pass.fetch(random.pick([1, 8192, 32_768]));
      await sleep(PAUSE_MS * stage.slowdown);
      if (pass.reading.behind().length === 0) break;
    }
  };
  return new Actor(name, stage, step, () => wire.close());
}

/** Reads a log from its start, and then each record as it comes. */
export function startFollower(stage: Stage, log: Log): Actor {
  const wire = new Wire(stage.nextPort());
  const pass = new Pass(wire, stage.checker, log, new Map(PARTITIONS.map((partition) => [partition, 0])));
  const step = (): Promise<void> => pass.fetch().then(() => sleep(PAUSE_MS * stage.slowdown));
  return new Actor(`follower of ${log.topic}`, stage, step, () => wire.close());
}

/** Reads all that is left of a log, on a new connection. */
export function readWhole({ nextPort, checker }: Stage, log: Log): Promise<void> {
  return withWire(nextPort(), async (wire) => {
    const earliest = await eventually(() => wire.earliest(log.topic), PATIENCE_MS);
    await new Pass(wire, checker, log, earliest).readToEnd();
  });
}
