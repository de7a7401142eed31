import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { HostPort } from '@hedgerow/config';
import { MemoryBudget, reasonOf } from '@hedgerow/runtime';
import { Catalog } from './catalog.js';
import { describeConfigsRoute } from './configs.js';
import { Connection } from './connection.js';
import type { BrokerContext } from './context.js';
import { groupAdminRoutes } from './groups/admin.js';
import { Coordinator } from './groups/coordinator.js';
import { groupOffsetRoutes } from './groups/offsets.js';
import { LogChanges } from './log-changes.js';
import { logDirsRoute } from './log-dirs.js';
import { withNegotiation } from './negotiation.js';
import { readRoutes } from './reads.js';
import type { Route } from './routes.js';

export type BrokerOptions = Pick<BrokerContext, 'settings' | 'clock' | 'logger'> &
  Readonly<{
    /** The largest request. The default is 100 MiB. */
    maxRequestBytes?: number;
  }>;

export type Broker = Readonly<{
  address: HostPort;
  /** Hangs up on all clients and waits for accepted requests. The caller then closes the writer and the index. */
  close(): Promise<void>;
}>;

const LOOPBACK = '127.0.0.1';
const DEFAULT_MAX_REQUEST_BYTES = 100 * 1024 * 1024;
/** What large requests may hold together. A larger one goes alone. */
const FRAME_BUDGET_BYTES = 16 * 1024 * 1024;
/** The reader opens one connection for each of its clients, and they may all come at once. */
const LISTEN_BACKLOG = 4096;

/** Serves consumers, and what `moreRoutes` adds, on a free loopback port. It trusts whoever connects. */
export async function startBroker(
  options: BrokerOptions & Pick<BrokerContext, 'index' | 'leaderEpoch'>,
  moreRoutes: (context: BrokerContext) => Route[],
): Promise<Broker> {
  const { index, clock, logger, maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES } = options;
  const server = createServer({ noDelay: true }).listen({ host: LOOPBACK, port: 0, backlog: LISTEN_BACKLOG });
  await once(server, 'listening');
  const address = { host: LOOPBACK, port: (server.address() as AddressInfo).port };

  const context: BrokerContext = {
    ...options,
    address,
    catalog: new Catalog(index, logger),
    changes: new LogChanges(),
  };
  const coordinator = new Coordinator(clock);
  const routes = withNegotiation([
    ...moreRoutes(context),
    ...readRoutes(context),
    describeConfigsRoute(context),
    logDirsRoute(context),
    ...coordinator.routes(),
    ...groupOffsetRoutes(context, coordinator),
    ...groupAdminRoutes(index, coordinator),
  ]);

  // Not the reader's budget: the reader holds a forwarded frame against that one until we have answered it.
  const budget = new MemoryBudget(FRAME_BUDGET_BYTES);
  const connections = new Map<Connection, Promise<unknown>>();
  server.on('error', (error) =>
    logger.error({ reason: reasonOf(error) }, 'The dev broker could not accept a connection'),
  );
  server.on('connection', (socket) => {
    const connection = new Connection(socket, { routes, budget, maxRequestBytes, clock, logger });
    connections.set(
      connection,
      connection.serve().then(() => connections.delete(connection)),
    );
  });

  return {
    address,
    async close(): Promise<void> {
      server.close();
      for (const connection of connections.keys()) connection.close();
      coordinator.close();
      await Promise.all(connections.values());
    },
  };
}
