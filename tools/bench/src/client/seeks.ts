import { type Intake, mergeIntakes } from '../measurement.js';
import { nowMs, sleepUntil } from '../time.js';
import { type Endpoint, withConnections } from './connection.js';
import { Consumer } from './consumer.js';

export type Seeking = Readonly<{
  topic: string;
  /** Of partition 0. Each is fetched once, by the first consumer that is free. */
  offsets: readonly number[];
  consumers: number;
  /** Between the starts of two fetches, whoever makes them. Default: none. */
  intervalMs?: number;
}>;

/** Consumers that seek before every fetch. */
export function seekAndFetch(
  endpoint: Endpoint,
  { topic, offsets, consumers, intervalMs = 0 }: Seeking,
): Promise<Intake> {
  return withConnections(endpoint, consumers, async (connections) => {
    const startedAt = nowMs();
    const shared = offsets.entries();
    const intakes = connections.map(async (connection) => {
      const consumer = new Consumer(connection);
      for (const [place, offset] of shared) {
        await sleepUntil(startedAt + place * intervalMs);
        await consumer.seek(topic, 0, offset).next();
      }
      return consumer;
    });
    return mergeIntakes(await Promise.all(intakes));
  });
}
