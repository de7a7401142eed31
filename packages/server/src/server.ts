import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import {
  type BrokerSettings,
  type HostPort,
  type LimitSettings,
  type ListenerSettings,
  usesSasl,
} from '@hedgerow/config';
import { createInstruments, serverInstruments } from '@hedgerow/metrics';
import { Metadata } from '@hedgerow/protocol';
import { type Cancel, reasonOf, repeat, sleep, throttled } from '@hedgerow/runtime';
import type { Addressing } from './addressing/addressing.js';
import { addressingFor } from './addressing/index.js';
import { BrokerAccess } from './broker-access.js';
import { BrokerDirectory } from './broker-directory.js';
import { ClientConnection } from './client-connection.js';
import { ClusterWatch } from './cluster-watch.js';
import { HangUp } from './hang-up.js';
import type { ClientIdentity } from './identity/authority.js';
import { type ConnectionLimit, Listeners } from './listeners.js';
import { Quotas } from './quota/quotas.js';
import { readQuotas } from './quota/read-quotas.js';
import { createContext, resizeContext, type SharedContext } from './shared-context.js';
import type { Upstream } from './upstream.js';

export type ServerOptions = Omit<Parameters<typeof createContext>[0], 'directory' | 'instruments'> &
  Readonly<{
    listener: ListenerSettings;
    broker: BrokerSettings;
    /** Default: `reader.max.connections`. */
    connectionLimit?: ConnectionLimit;
  }>;

type Admitted = {
  readonly entrance: number | 'bootstrap';
  readonly identity: ClientIdentity | null;
  /** It went to any broker, because the one behind its entrance was not known. */
  hasStandIn: boolean;
};

const SWEEP_INTERVAL_MS = 500;
const CLOSING_PAUSE_MS = 1000;
const REFRESH_INTERVAL_MS = 10_000;
/** Kafka's name for a client that has neither logged in nor shown a certificate. */
const ANONYMOUS = 'ANONYMOUS';

function noBrokerAt(entrance: number): HangUp {
  return new HangUp(
    'broker',
    `The cluster lists no broker for the address that the client dialled (${entrance})`,
  );
}

/** The Kafka listener: admits each client, and gives it a connection to the broker that it dialled. */
export class Server {
  readonly #context: SharedContext;
  readonly #listeners: Listeners;
  readonly #addressing: Addressing;
  readonly #access: BrokerAccess;
  readonly #watch: ClusterWatch;
  readonly #quotas: Quotas;
  readonly #connections = new Map<ClientConnection, Readonly<{ admitted: Admitted; done: Promise<void> }>>();
  readonly #reportUnreachable: (fields: Record<string, unknown>) => void;
  readonly #closing = new AbortController();
  #cancelSweep: Cancel | null = null;

  constructor(private readonly options: ServerOptions) {
    const { listener, broker, limits, clock, logger, telemetry } = options;
    const instruments = createInstruments(telemetry.meter, serverInstruments);
    this.#reportUnreachable = throttled(clock, (fields) => logger.warn(fields, 'Closed a client connection'));
    this.#listeners = new Listeners(listener, {
      limit: options.connectionLimit ?? {
        count: limits.maxConnections,
        reason: `reader.max.connections is ${limits.maxConnections}`,
      },
      handshakeTimeoutMs: limits.socketStallMs,
      resumesSessions: !broker.identity,
      clock,
      logger,
      onClient: (socket, port) => this.#admit(socket, port),
      onRefused: (cause) => instruments.dropped.add(1, { cause }),
    });
    this.#addressing = addressingFor(listener, (port) => this.#listeners.listen(port));
    const directory = new BrokerDirectory({
      addressing: this.#addressing,
      bootstrapServers: broker.bootstrapServers,
      onResolved: (entrance) => this.#dismissStandIns(entrance),
      clock,
      logger,
    });
    const access = new BrokerAccess(broker, clock);
    this.#access = access;
    this.#watch = new ClusterWatch({ access, directory, clock, logger });
    this.#quotas = new Quotas({
      settings: () => access.settings.quota,
      read: () => readQuotas(access, async () => [await this.#watch.answeringBroker()]),
      clock,
      logger,
      telemetry,
    });
    this.#context = createContext({ ...options, directory, instruments });
    instruments.connections.addCallback((result) => result.observe(this.#listeners.connections));
    instruments.brokerUp.addCallback((result) => result.observe(Number(this.#watch.brokerAnswers)));
  }

  /** Gives the bootstrap address for clients. Rejects if its port can't be opened; a broker that is down is only logged. */
  async start(): Promise<HostPort> {
    const { listener, clock, logger } = this.options;
    await this.#access.load();
    const port = await this.#listeners.listen(listener.bind.port);
    this.#sweep();
    const refresh = (): Promise<unknown> => Promise.all([this.#watch.look(), this.#quotas.refresh()]);
    const [sighting] = await Promise.all([this.#watch.look(), this.#quotas.refresh()]);
    // Clients of another reader, or of this one before a restart, come straight to a broker's port.
    if (sighting !== 'listed') {
      await Promise.allSettled(this.#addressing.possiblePorts.map((each) => this.#listeners.listen(each)));
    }
    const { signal } = this.#closing;
    const schedule = { intervalMs: REFRESH_INTERVAL_MS, failure: 'Could not ask the broker', signal };
    const cancel = clock.after(REFRESH_INTERVAL_MS, () => void repeat({ clock, logger }, schedule, refresh));
    signal.addEventListener('abort', cancel);
    return { ...listener.advertised, port: listener.advertised.port || port };
  }

  reconfigure(listener: ListenerSettings, broker: BrokerSettings): void {
    this.#access.reconfigure(broker);
    this.#listeners.reconfigure(listener);
  }

  /** Call it once the memory budget has its new size. */
  resize(limits: LimitSettings): void {
    resizeContext(this.#context, limits);
  }

  /** Takes no more clients, answers what has been asked, and cuts off whatever is left after `graceMs`. */
  async close(graceMs: number): Promise<void> {
    this.#closing.abort();
    await this.#listeners.stopAccepting();
    const cancelGrace = this.options.clock.after(graceMs, () => {
      for (const connection of this.#connections.keys()) connection.destroy();
    });
    await this.#finishInTurn(graceMs / 2);
    await Promise.all([...this.#connections.values()].map(({ done }) => done));
    cancelGrace();
    this.#cancelSweep?.();
    this.#listeners.destroySockets();
  }

  /**
   * One broker's connections at a time, as in a rolling restart of the brokers. kafkajs restarts a consumer that has
   * lost them all at once, and the other readers are spared a crowd of handshakes.
   */
  async #finishInTurn(withinMs: number): Promise<void> {
    const entrances = new Set([...this.#connections.values()].map(({ admitted }) => admitted.entrance));
    entrances.delete('bootstrap');
    const pauseMs = Math.min(CLOSING_PAUSE_MS, withinMs / entrances.size);
    for (const entrance of [...entrances].slice(1)) {
      this.#finishWhere((admitted) => admitted.entrance === entrance);
      if (pauseMs > 0) await sleep(this.options.clock, pauseMs);
    }
    this.#finishWhere(() => true);
  }

  #finishWhere(isDue: (admitted: Admitted) => boolean): void {
    for (const [connection, { admitted }] of this.#connections) if (isDue(admitted)) connection.finish();
  }

  #admit(socket: Socket, port: number): void {
    const tls = socket instanceof TLSSocket ? socket : null;
    const serverName = tls?.servername || null;
    const entrance = this.#addressing.entranceOf({ port, serverName });
    if (entrance === 'unknown') {
      const reason = `The host name ${serverName} is neither in reader.advertised.listeners nor like reader.advertised.broker.host`;
      this.#listeners.refuse(socket, 'name', reason);
      return;
    }
    let identity: ClientIdentity | null;
    try {
      identity = (tls && this.#access.authority?.identify(tls.getPeerCertificate(true))) ?? null;
    } catch (error) {
      this.#listeners.refuse(socket, 'certificate', reasonOf(error));
      return;
    }
    this.#serve(socket, { entrance, identity, hasStandIn: false });
  }

  #serve(socket: Socket, admitted: Admitted): void {
    const { entrance, identity } = admitted;
    const options = {
      server: this.#context,
      dial: () => this.#dial(admitted),
      accountFor: (saslUser: string | null, clientId: string | null) =>
        this.#quotas.accountFor({
          // Or a client could multiply its quota by dialling brokers that do not exist.
          broker: admitted.hasStandIn ? 'bootstrap' : entrance,
          user: saslUser ?? identity?.user ?? ANONYMOUS,
          clientId: clientId ?? '',
        }),
      afterLogin: (upstream: Upstream) => this.#findBroker(admitted, upstream),
      brokerUsesSasl: usesSasl(this.options.broker.protocol),
      reportUnreachable: this.#reportUnreachable,
    };
    const connection = new ClientConnection(socket, options);
    const done = connection.serve().finally(() => this.#connections.delete(connection));
    this.#connections.set(connection, { admitted, done });
    if (this.#closing.signal.aborted) connection.destroy();
  }

  async #dial(admitted: Admitted): Promise<Socket> {
    const { directory } = this.#context;
    const { entrance, identity } = admitted;
    const dial = (address: HostPort): Promise<Socket> => this.#access.dial(address, identity);
    if (entrance === 'bootstrap') return this.#watch.atAnyBroker(dial);
    const mayHaveJoined = directory.brokerAt(entrance) === 'unknown' && this.#access.canAsk;
    const listsAll = mayHaveJoined && (await this.#watch.look()) === 'listed';
    const broker = directory.brokerAt(entrance);
    if (broker === 'unknown' && listsAll) throw noBrokerAt(entrance);
    if (broker === 'unknown' || broker === 'doubted') {
      admitted.hasStandIn = true;
      return this.#watch.atAnyBroker(dial);
    }
    return dial(broker).catch((error: unknown) => {
      directory.doubt(entrance);
      throw error;
    });
  }

  /** A reader with no login of its own learns the brokers here, before a stand-in can turn a request down. */
  async #findBroker({ entrance, hasStandIn }: Admitted, upstream: Upstream): Promise<void> {
    if (!hasStandIn || entrance === 'bootstrap') return;
    const { directory } = this.#context;
    await directory.learn((await upstream.ask(Metadata, 1, { topics: [] })).brokers, 'all');
    if (directory.brokerAt(entrance) === 'unknown') throw noBrokerAt(entrance);
  }

  /** Their clients come back, and then reach the right broker. */
  #dismissStandIns(entrance: number): void {
    this.#finishWhere((admitted) => admitted.hasStandIn && admitted.entrance === entrance);
  }

  /** One timer for all connections' deadlines, and for the end of their identities. */
  #sweep(): void {
    const { clock, logger, instruments } = this.#context;
    const now = clock.now();
    for (const [connection, { admitted }] of this.#connections) {
      const reason = admitted.identity?.objection();
      if (reason) {
        logger.warn({ cause: 'certificate', reason }, 'Closed a client connection');
        instruments.dropped.add(1, { cause: 'certificate' });
        connection.destroy();
        this.#connections.delete(connection);
      } else connection.enforceDeadlines(now);
    }
    this.#cancelSweep = clock.after(SWEEP_INTERVAL_MS, () => this.#sweep());
  }
}
