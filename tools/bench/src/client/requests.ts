import type { Intake } from '../measurement.js';
import { nowMs } from '../time.js';
import { type Connection, type Endpoint, withConnection } from './connection.js';

/** It throws on a wrong answer. */
export type Ask = (connection: Connection) => Promise<unknown>;

/** Times one request after another on one connection. */
export function timeRequests(endpoint: Endpoint, count: number, ask: Ask): Promise<Intake> {
  return withConnection(endpoint, async (connection) => {
    const latenciesMs: number[] = [];
    while (latenciesMs.length < count) {
      const startedAt = nowMs();
      await ask(connection);
      latenciesMs.push(nowMs() - startedAt);
    }
    return { bytes: 0, latenciesMs };
  });
}
