import type { ConnectionOptions } from 'node:tls';
import type { PostgresSettings } from '@hedgerow/config';
import { type Clock, reasonOf, withDeadline } from '@hedgerow/runtime';
import type { ClientConfig } from 'pg';
import type { IndexDependencies } from './database.js';
import { type JdbcOptions, parseJdbcUrl } from './jdbc-url.js';
import { WrongRoleError } from './outage.js';
import { destroy, type Session, type SessionSettings, startSession } from './postgres-session.js';
import { transportsOf } from './postgres-tls.js';

/** `read` follows the URL's targetServerType. The others look for the primary. Only `write` can change data. */
export type Purpose = 'read' | 'confirm' | 'write';

type Address = JdbcOptions['hosts'][number];

function sessionSettings(url: JdbcOptions, timeoutMs: number): SessionSettings {
  return {
    ...(url.searchPath !== undefined && { search_path: url.searchPath }),
    // The server gives up when we do, and a frozen writer loses its lock.
    statement_timeout: timeoutMs,
    idle_in_transaction_session_timeout: timeoutMs,
    // Every statement is a chain of index probes. Plan it once, and keep that plan right as tables grow.
    plan_cache_mode: 'force_generic_plan',
    enable_seqscan: 'off',
    enable_bitmapscan: 'off',
    enable_sort: 'off',
    jit: 'off',
  };
}

/** True when the server turned down this transport, but might take the other one. */
function refusesTransport(error: unknown): boolean {
  const NO_MATCHING_HBA_LINE = '28000';
  return (
    (error as NodeJS.ErrnoException).code === NO_MATCHING_HBA_LINE || /not support SSL/.test(reasonOf(error))
  );
}

/** Opens connections to the right one of a URL's hosts. */
export class Connector {
  readonly #clock: Clock;
  readonly #config: ClientConfig;
  readonly #sessionSettings: SessionSettings;
  readonly #transports: readonly (ConnectionOptions | false)[];
  readonly #target: JdbcOptions['target'];
  readonly #connectTimeoutMs: number;
  /** The host that last suited comes first, so that a dead one costs one timeout and not one per connection. */
  #hosts: readonly Address[];

  constructor(settings: PostgresSettings, purpose: Purpose, { clock, logger }: IndexDependencies) {
    const url = parseJdbcUrl(settings.jdbcUrl);
    if (url.unknownParameters.length > 0) {
      logger.warn(
        { parameters: url.unknownParameters },
        'Ignoring parameters of the PostgreSQL connection string',
      );
    }
    const user = url.user ?? settings.username;
    this.#clock = clock;
    this.#hosts = url.hosts;
    this.#transports = transportsOf(url);
    this.#target = ({ read: url.target, confirm: 'preferPrimary', write: 'primary' } as const)[purpose];
    this.#connectTimeoutMs = settings.connectTimeoutMs;
    this.#sessionSettings = sessionSettings(url, settings.socketTimeoutMs);
    this.#config = {
      user,
      password: url.password ?? settings.password,
      database: url.database ?? user,
      application_name: url.applicationName ?? 'hedgerow',
      options: url.serverOptions,
      pipeline: true,
      keepAlive: true,
    };
  }

  async connect(): Promise<Session> {
    const failures = new Map<Address, unknown>();
    let secondBest: Session | undefined;
    for (const address of this.#hosts) {
      try {
        const { session, isStandby } = await this.#connectTo(address);
        if (this.#target === 'any' || isStandby === /secondary/i.test(this.#target)) {
          if (secondBest) destroy(secondBest.client);
          this.#hosts = [address, ...this.#hosts.filter((other) => other !== address)];
          return session;
        }
        if (this.#target.startsWith('prefer') && !secondBest) secondBest = session;
        else destroy(session.client);
        failures.set(address, new WrongRoleError(`not a ${this.#target} server`));
      } catch (error) {
        failures.set(address, error);
      }
    }
    if (secondBest) return secondBest;
    const reasons = [...failures].map(([{ host, port }, error]) => `${host}:${port}: ${reasonOf(error)}`);
    throw new AggregateError(failures.values(), `Cannot connect to PostgreSQL at ${reasons.join('; ')}`);
  }

  async #connectTo(address: Address): ReturnType<typeof startSession> {
    const { default: pg } = await import('pg');
    let failure: unknown;
    for (const transport of this.#transports) {
      const ssl = transport && { ...transport, host: address.host };
      const client = new pg.Client({ ...this.#config, ...address, ssl });
      client.on('error', () => {}); // The query under way fails too, and the pool watches for the end.
      try {
        return await withDeadline(this.#clock, this.#connectTimeoutMs, 'connecting', async () => {
          await client.connect();
          return startSession(client, this.#sessionSettings);
        });
      } catch (error) {
        destroy(client);
        failure = error;
        if (!refusesTransport(error)) break;
      }
    }
    throw failure;
  }
}
