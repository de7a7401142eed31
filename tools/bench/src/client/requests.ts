import type { Intake } from '../measurement.js';
import { type Connection, withConnection } from './connection.js';

/** Times one request after another on one connection. `ask` throws on a wrong answer. */
export function timeRequests(
  port: number,
  count: number,
  ask: (connection: Connection, index: number) => Promise<unknown>,
): Promise<Intake> {
  return withConnection(port, async (connection) => {
    const latenciesMs: number[] = [];
    for (let index = 0; index < count; index++) {
      const startedAt = performance.now();
      await ask(connection, index);
      latenciesMs.push(performance.now() - startedAt);
    }
    return { bytes: 0, checkedOffsets: 0, latenciesMs };
  });
}
