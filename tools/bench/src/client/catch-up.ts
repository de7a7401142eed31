import { setTimeout as sleep } from 'node:timers/promises';
import type { Backlog } from '../data/loader.js';
import { type Intake, mergeIntakes } from '../measurement.js';
import { type Connection, withConnection } from './connection.js';
import { Consumer } from './consumer.js';

export type CatchUp = Readonly<{
  /** Default: all. */
  partitions?: readonly number[];
  /** Stops early, after the fetch that passes this. */
  maxSeconds?: number;
  /** Waits between fetches to keep to this pace, and hurries after a delay. Default: flat out. */
  bytesPerSecond?: number;
}>;

async function readOnce(connection: Connection, backlog: Backlog, options: CatchUp): Promise<Intake> {
  const {
    partitions = backlog.endOffsets.keys(),
    maxSeconds = Infinity,
    bytesPerSecond = Infinity,
  } = options;
  const consumer = new Consumer(connection, backlog.name);
  for (const partition of partitions) consumer.positions.set(partition, 0);
  const isBehind = (): boolean => {
    for (const [partition, offset] of consumer.positions) {
      const end = backlog.endOffsets[partition] ?? 0;
      if (offset > end) throw new Error(`${backlog.name}-${partition} gave offsets past its end`);
      if (offset < end) return true;
    }
    return false;
  };
  const startedAt = performance.now();
  while (isBehind() && performance.now() - startedAt < maxSeconds * 1000) {
    const earlyMs = startedAt + (consumer.bytes / bytesPerSecond) * 1000 - performance.now();
    if (earlyMs >= 1) await sleep(earlyMs);
    await consumer.next();
  }
  return consumer;
}

/** Reads a backlog from its start to its end. */
export function catchUp(port: number, backlog: Backlog, options: CatchUp = {}): Promise<Intake> {
  return withConnection(port, (connection) => readOnce(connection, backlog, options));
}

/** Reads a backlog whole, again and again: for caches. */
export function reread(
  port: number,
  backlog: Backlog,
  seconds: number,
  options: CatchUp = {},
): Promise<Intake> {
  return withConnection(port, async (connection) => {
    const until = performance.now() + seconds * 1000;
    const passes: Intake[] = [];
    do passes.push(await readOnce(connection, backlog, options));
    while (performance.now() < until);
    return mergeIntakes(passes);
  });
}
