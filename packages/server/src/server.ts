import type { Socket } from 'node:net';
import { type BrokerSettings, type LimitSettings, type ListenerSettings, usesSasl } from '@hedgerow/config';
import { createInstruments, serverInstruments, type Telemetry } from '@hedgerow/metrics';
import type { Reader } from '@hedgerow/reader';
import {
  type Cancel,
  type Clock,
  type Logger,
  type MemoryBudget,
  reasonOf,
  throttled,
} from '@hedgerow/runtime';
import { BrokerDialer } from './broker-dialer.js';
import { BrokerDirectory } from './broker-directory.js';
import { ClientConnection } from './client-connection.js';
import type { ArchivePort, ServerContext } from './context.js';
import { createContext, resizeContext } from './create-context.js';
import { describeBroker } from './describe-broker.js';
import { Listeners } from './listeners.js';

export type ServerOptions = Readonly<{
  listener: ListenerSettings;
  broker: BrokerSettings;
  limits: LimitSettings;
  reader: Reader;
  archive: ArchivePort | null;
  memory: MemoryBudget;
  clock: Clock;
  logger: Logger;
  telemetry: Telemetry;
}>;

/** `standIn` is the port of a connection that went to any broker, because its own was not known. */
type Tracked = { done: Promise<void>; standIn: number | null };

const SWEEP_INTERVAL_MS = 500;
const DISCOVERY_INTERVAL_MS = 10_000;

/** The Kafka listener: a bootstrap port, and one port for each broker. */
export class Server {
  readonly #context: ServerContext;
  readonly #listeners: Listeners;
  readonly #dialer: BrokerDialer;
  readonly #connections = new Map<ClientConnection, Tracked>();
  readonly #usesSasl: boolean;
  readonly #reportUnreachable: (fields: Record<string, unknown>) => void;
  #cancelSweep: Cancel | null = null;
  #cancelDiscovery: Cancel | null = null;
  #brokerAnswers = true;
  #closed = false;

  constructor(private readonly options: ServerOptions) {
    const { listener, broker, limits, clock, logger, telemetry } = options;
    const instruments = createInstruments(telemetry.meter, serverInstruments);
    this.#usesSasl = usesSasl(broker.protocol);
    this.#reportUnreachable = throttled(clock, (fields) => logger.warn(fields, 'Closed a client connection'));
    this.#dialer = new BrokerDialer(broker, clock);
    this.#listeners = new Listeners(listener, {
      limits,
      clock,
      logger,
      onClient: (socket, port) => this.#accept(socket, port),
      onRefused: () => instruments.dropped.add(1, { cause: 'limit' }),
    });
    const directory = new BrokerDirectory({
      listener,
      bootstrapServers: broker.bootstrapServers,
      listen: (port) => this.#listeners.listen(port),
      onResolved: (port) => {
        for (const [connection, { standIn }] of this.#connections) if (standIn === port) connection.finish();
      },
      clock,
      logger,
    });
    this.#context = createContext({ ...options, directory, instruments });
    instruments.connections.addCallback((result) => result.observe(this.#listeners.connections));
    instruments.brokerUp.addCallback((result) => result.observe(Number(this.#brokerAnswers)));
  }

  /** Rejects if the bootstrap port can't be opened. A broker that is down is only logged. */
  async start(): Promise<void> {
    await this.#listeners.listen(this.options.listener.bind.port);
    this.#sweep();
    // Clients of another reader, or of this one before a restart, come straight to a broker's port.
    if ((await this.#discover()) === 0) {
      await Promise.allSettled(
        this.#context.directory.possiblePorts.map((port) => this.#listeners.listen(port)),
      );
    }
  }

  async reconfigure(listener: ListenerSettings, broker: BrokerSettings): Promise<void> {
    this.#dialer.reconfigure(broker);
    await this.#listeners.reconfigure(listener);
  }

  /** Call it once the memory budget has its new size. */
  resize(limits: LimitSettings): void {
    resizeContext(this.#context, limits);
  }

  /** Takes no more clients, answers what has been asked, and cuts off whatever is left after `graceMs`. */
  async close(graceMs: number): Promise<void> {
    this.#closed = true;
    this.#cancelDiscovery?.();
    await this.#listeners.stopAccepting();
    const cancelGrace = this.options.clock.after(graceMs, () => {
      for (const connection of this.#connections.keys()) connection.destroy();
    });
    for (const connection of this.#connections.keys()) connection.finish();
    await Promise.all([...this.#connections.values()].map(({ done }) => done));
    cancelGrace();
    this.#cancelSweep?.();
    this.#listeners.destroySockets();
  }

  #accept(socket: Socket, port: number): void {
    const { directory } = this.#context;
    const dial = async (): Promise<Socket> => {
      const address = directory.brokerAt(port);
      if (!address) {
        if (port !== this.options.listener.bind.port) tracked.standIn = port;
        return this.#dialer.dial(directory.anyBroker());
      }
      return this.#dialer.dial([address]).catch((error: unknown) => {
        directory.doubt(port);
        throw error;
      });
    };
    const connection = new ClientConnection(socket, {
      server: this.#context,
      dial,
      brokerUsesSasl: this.#usesSasl,
      reportUnreachable: this.#reportUnreachable,
    });
    const done = connection.serve().finally(() => this.#connections.delete(connection));
    const tracked: Tracked = { done, standIn: null };
    this.#connections.set(connection, tracked);
    if (this.#closed) connection.destroy();
  }

  /** One timer for all connections' deadlines. */
  #sweep(): void {
    const { clock } = this.options;
    const now = clock.now();
    for (const connection of this.#connections.keys()) connection.enforceDeadlines(now);
    this.#cancelSweep = clock.after(SWEEP_INTERVAL_MS, () => this.#sweep());
  }

  /** Opens the ports of brokers that have joined, and returns how many brokers it saw. */
  async #discover(): Promise<number> {
    const { directory, clock, logger } = this.#context;
    try {
      const nodes = await describeBroker(this.#dialer, directory.anyBroker(), this.#usesSasl, clock);
      await directory.learn(nodes, 'all');
      if (!this.#brokerAnswers) logger.info({}, 'The broker answers again');
      this.#brokerAnswers = true;
      return nodes.length;
    } catch (error) {
      if (this.#brokerAnswers && !this.#closed) {
        logger.error(
          { reason: reasonOf(error) },
          'The broker does not answer. Check reader.bootstrap.servers',
        );
      }
      this.#brokerAnswers = false;
      return 0;
    } finally {
      if (!this.#closed)
        this.#cancelDiscovery = clock.after(DISCOVERY_INTERVAL_MS, () => void this.#discover());
    }
  }
}
