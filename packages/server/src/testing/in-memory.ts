import { loadConfig } from '@hedgerow/config';
import { createInstruments, serverInstruments } from '@hedgerow/metrics';
import { silentLogger } from '@hedgerow/runtime';
import { ClientConnection } from '../client-connection.js';
import { UNMETERED } from '../quota/account.js';
import { createContext } from '../shared-context.js';
import { pipe } from './pipe.js';

const DEFAULT_LIMITS = loadConfig({ command: 'dev', overrides: [], env: {} }).config.limits;
const realSetImmediate = setImmediate;

afterEach(() => {
  globalThis.setImmediate = realSetImmediate;
});

/**
 * The server's connections, over pipes in memory. Nothing happens until the manual clock is advanced, and then always in
 * the same order: even the turns of the event loop are that clock's timers.
 */
export function serveInMemory({ reader, memory, clock, telemetry, archive, acceptAtBroker, ...options }) {
  const { limits = {}, latencyMs = 0, brokerUsesSasl = false, accountFor = () => UNMETERED } = options;
  globalThis.setImmediate = (callback) => void clock.after(0, callback);
  const logs = [];
  const log = (fields) => logs.push(fields);
  const context = createContext({
    reader,
    archive,
    directory: { learn: async () => {}, advertised: () => ({ host: 'reader.test', port: 9192 }) },
    limits: { ...DEFAULT_LIMITS, ...limits },
    memory,
    clock,
    logger: { ...silentLogger, warn: log, error: log },
    telemetry,
    instruments: createInstruments(telemetry.meter, serverInstruments),
  });
  const connections = new Set();

  /** Gives the client's socket. `acceptAtBroker` is told `user`. */
  const connect = (user) => {
    const [theirs, ours] = pipe(clock, latencyMs);
    const dial = async () => {
      const [upstream, brokers] = pipe(clock, latencyMs);
      acceptAtBroker(brokers, user);
      return upstream;
    };
    const connection = new ClientConnection(ours, {
      server: context,
      dial,
      accountFor,
      brokerUsesSasl,
      reportUnreachable: log,
    });
    connections.add(connection);
    void connection.serve().then(() => connections.delete(connection));
    return theirs;
  };
  return { context, logs, connections, connect };
}
