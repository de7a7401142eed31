import type { Backlog } from '../data/backlog.js';
import { type Intake, mergeIntakes } from '../measurement.js';
import { nowMs, sleepUntil } from '../time.js';
import { type Connection, type Endpoint, withConnection } from './connection.js';
import { Consumer } from './consumer.js';

export type CatchUp = Readonly<{
  /** Default: all. */
  partitions?: readonly number[];
  /** Waits between fetches to keep to this pace, and hurries after a delay. Default: flat out. */
  bytesPerSecond?: number;
}>;

export async function readOnce(
  connection: Connection,
  backlog: Backlog,
  options: CatchUp = {},
): Promise<Intake> {
  const { name, endOffsets } = backlog;
  const { partitions = endOffsets.keys(), bytesPerSecond = Infinity } = options;
  const consumer = new Consumer(connection);
  for (const partition of partitions) consumer.seek(name, partition, 0);
  const isBehind = (): boolean => {
    for (const [partition, offset] of consumer.positions(name)) {
      const end = endOffsets[partition] ?? 0;
      if (offset > end) throw new Error(`${name}-${partition} gave offsets past its end`);
      if (offset < end) return true;
    }
    return false;
  };
  const startedAt = nowMs();
  while (isBehind()) {
    await sleepUntil(startedAt + (consumer.bytes / bytesPerSecond) * 1000);
    await consumer.next();
  }
  return consumer;
}

/** Reads a backlog from its start to its end. */
export function catchUp(endpoint: Endpoint, backlog: Backlog, options?: CatchUp): Promise<Intake> {
  return withConnection(endpoint, (connection) => readOnce(connection, backlog, options));
}

/** Reads a backlog whole, again and again. */
export function reread(endpoint: Endpoint, backlog: Backlog, seconds: number): Promise<Intake> {
  return withConnection(endpoint, async (connection) => {
    const until = nowMs() + seconds * 1000;
    const passes: Intake[] = [];
    do passes.push(await readOnce(connection, backlog));
    while (nowMs() < until);
    return mergeIntakes(passes);
  });
}
