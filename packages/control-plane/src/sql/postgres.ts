import type { PostgresSettings } from '@hedgerow/config';
import { type Clock, DeadlineError, withDeadline } from '@hedgerow/runtime';
import type { Client } from 'pg';
import type { Columns, Database, Dialect, IndexDependencies, Parameter, Queryable, Row } from './database.js';
import { Connector, destroy, type Purpose } from './postgres-connector.js';

const dialect: Dialect = {
  uuidType: 'uuid',
  generatedKey: 'bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
  selectRows(columns: Columns): string {
    const names = Object.keys(columns).join(', ');
    const arrays = Object.values(columns).map((type, position) => `$${position + 1}::${type}[]`);
    return `SELECT n::integer - 1 AS n, ${names} FROM unnest(${arrays.join(', ')}) WITH ORDINALITY given(${names}, n)`;
  },
  bindRows: (columns: Columns, rows: readonly Row[]): Parameter[] =>
    Object.keys(columns).map((_name, position) => rows.map((row) => row[position] ?? null)),
  firstRow: (table: string, alias: string, condition: string): string =>
    `LATERAL (SELECT * FROM ${table} WHERE ${condition} LIMIT 1) ${alias} ON true`,
};

const BEGIN = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('hedgerow'), hashtext(current_schema()))";

/** A pool in which the wait, the connect and the query each have their own deadline; `pg.Pool` joins the first two. */
export class PostgresDatabase implements Database {
  readonly dialect = dialect;
  readonly #settings: PostgresSettings;
  readonly #clock: Clock;
  readonly #connector: Connector;
  readonly #statementNames = new Map<string, string>();
  readonly #clients = new Set<Client>();
  readonly #idle = new Set<Client>();
  readonly #waiters = new Set<() => void>();
  #freeSlots: number;
  #closed = false;

  constructor(settings: PostgresSettings, purpose: Purpose, dependencies: IndexDependencies) {
    this.#settings = settings;
    this.#clock = dependencies.clock;
    this.#connector = new Connector(settings, purpose, dependencies);
    this.#freeSlots = settings.maxConnections;
  }

  query(sql: string, parameters?: readonly Parameter[]): Promise<Row[]> {
    return this.#withClient((client) => this.#run(client, sql, parameters));
  }

  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T> {
    return this.#withClient(async (client) => {
      await this.#inTime(() => client.query(BEGIN));
      const result = await work({ query: (sql, parameters) => this.#run(client, sql, parameters) });
      await this.#inTime(() => client.query('COMMIT'));
      return result;
    });
  }

  /** Makes the next query choose among the hosts afresh. */
  dropIdleConnections(): void {
    for (const client of this.#idle) this.#discard(client);
  }

  async close(): Promise<void> {
    this.#closed = true;
    // Saying goodbye keeps the server's log quiet. Its answer is not worth waiting for.
    for (const client of this.#idle) client.end().catch(() => {});
    for (const client of this.#clients) this.#discard(client);
  }

  async #run(client: Client, text: string, parameters: readonly Parameter[] = []): Promise<Row[]> {
    const name = this.#statementNames.get(text) ?? `hedgerow_${this.#statementNames.size}`;
    this.#statementNames.set(text, name);
    const { rows } = await this.#inTime(() =>
      client.query({ name, text, values: [...parameters], rowMode: 'array' }),
    );
    return rows;
  }

  #inTime<T>(work: () => Promise<T>): Promise<T> {
    return withDeadline(this.#clock, this.#settings.socketTimeoutMs, 'A PostgreSQL query', work);
  }

  async #withClient<T>(work: (client: Client) => Promise<T>): Promise<T> {
    await this.#takeSlot();
    let client: Client | undefined;
    try {
      client = await this.#checkOut();
      const result = await work(client);
      if (this.#clients.has(client)) this.#idle.add(client);
      return result;
    } catch (error) {
      // Closing also rolls back, and leaves a server that has become a standby.
      if (client) this.#discard(client);
      if (error instanceof DeadlineError) this.dropIdleConnections();
      throw error;
    } finally {
      this.#passSlotOn();
    }
  }

  async #takeSlot(): Promise<void> {
    if (this.#freeSlots > 0) {
      this.#freeSlots--;
      return;
    }
    const { poolTimeoutMs } = this.#settings;
    await new Promise<void>((resolve, reject) => {
      const cancel = this.#clock.after(poolTimeoutMs, () => {
        this.#waiters.delete(wake);
        reject(new DeadlineError('The wait for a free PostgreSQL connection', poolTimeoutMs));
      });
      const wake = (): void => {
        cancel();
        this.#waiters.delete(wake);
        resolve();
      };
      this.#waiters.add(wake);
    });
  }

  #passSlotOn(): void {
    const [wake] = this.#waiters;
    if (wake) wake();
    else this.#freeSlots++;
  }

  async #checkOut(): Promise<Client> {
    const [idle] = this.#idle;
    if (idle) {
      this.#idle.delete(idle);
      return idle;
    }
    const client = this.#closed ? undefined : await this.#connector.connect();
    if (!client || this.#closed) {
      if (client) destroy(client);
      throw new Error('The index is closed');
    }
    this.#clients.add(client);
    for (const event of ['error', 'end'] as const) client.once(event, () => this.#discard(client));
    return client;
  }

  #discard(client: Client): void {
    this.#clients.delete(client);
    this.#idle.delete(client);
    destroy(client);
  }
}
