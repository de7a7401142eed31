import type { PostgresSettings } from '@hedgerow/config';
import { type Clock, DeadlineError, withDeadline } from '@hedgerow/runtime';
import type { Columns, Database, Dialect, IndexDependencies, Parameter, Queryable, Row } from './database.js';
import { Connector, type Purpose } from './postgres-connector.js';
import { destroy, type Session } from './postgres-session.js';
import { Slots } from './slots.js';

const dialect: Dialect = {
  uuidType: 'uuid',
  probeJoin: 'JOIN',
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

/** A pool in which the wait, the connect and the query each have their own deadline; `pg.Pool` joins the first two. */
export class PostgresDatabase implements Database {
  readonly dialect = dialect;
  readonly clock: Clock;
  readonly maxConnections: number;
  readonly #settings: PostgresSettings;
  readonly #purpose: Purpose;
  readonly #connector: Connector;
  readonly #slots: Slots;
  readonly #sessions = new Set<Session>();
  readonly #idle = new Set<Session>();
  readonly #waiting: PromiseWithResolvers<Session>[] = [];
  /** Never fewer than the queries that wait, so the deadline of a connect bounds each wait. */
  #connecting = 0;
  #closed = false;

  constructor(settings: PostgresSettings, purpose: Purpose, dependencies: IndexDependencies) {
    this.maxConnections = settings.maxConnections;
    this.#settings = settings;
    this.#purpose = purpose;
    this.clock = dependencies.clock;
    this.#connector = new Connector(settings, purpose, dependencies);
    this.#slots = new Slots(settings.maxConnections, 'The wait for a free PostgreSQL connection', this.clock);
  }

  query(sql: string, parameters?: readonly Parameter[]): Promise<Row[]> {
    return this.#withSession((session) => this.#inTime(() => session.query(sql, parameters)));
  }

  async transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T> {
    if (this.#purpose !== 'write') throw new Error('This connection to the index is read-only');
    return this.#withSession(async ({ beginWriting, inTransaction, client }) => {
      await this.#inTime(beginWriting);
      const result = await work({
        query: (sql, parameters) => this.#inTime(() => inTransaction.query(sql, parameters)),
      });
      await this.#inTime(() => client.query('COMMIT'));
      return result;
    });
  }

  /** Makes the next query choose among the hosts afresh. */
  dropIdleConnections(): void {
    for (const session of this.#idle) this.#discard(session);
  }

  async close(): Promise<void> {
    this.#closed = true;
    // Saying goodbye keeps the server's log quiet. Its answer is not worth waiting for.
    for (const { client } of this.#idle) client.end().catch(() => {});
    for (const session of this.#sessions) this.#discard(session);
  }

  #inTime<T>(work: () => Promise<T>): Promise<T> {
    return withDeadline(this.clock, this.#settings.socketTimeoutMs, 'A PostgreSQL query', work);
  }

  #withSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
    return this.#slots.run(this.#settings.poolTimeoutMs, async () => {
      let session: Session | undefined;
      try {
        session = await this.#checkOut();
        const result = await work(session);
        if (this.#sessions.has(session)) this.#checkIn(session);
        return result;
      } catch (error) {
        // Closing also rolls back, and leaves a server that has become a standby.
        if (session) this.#discard(session);
        if (error instanceof DeadlineError) this.dropIdleConnections();
        throw error;
      }
    });
  }

  /** Takes the first session to come free. A new one takes many queries' time, so nobody waits for a certain one. */
  #checkOut(): Session | Promise<Session> {
    const [idle] = this.#idle;
    if (idle) {
      this.#idle.delete(idle);
      return idle;
    }
    const waiter = Promise.withResolvers<Session>();
    this.#waiting.push(waiter);
    if (this.#connecting < this.#waiting.length) this.#grow();
    return waiter.promise;
  }

  #checkIn(session: Session): void {
    const waiter = this.#waiting.shift();
    if (waiter) waiter.resolve(session);
    else this.#idle.add(session);
  }

  #grow(): void {
    this.#connecting++;
    this.#connect().then(
      (session) => {
        this.#connecting--;
        this.#checkIn(session);
      },
      (error: unknown) => {
        if (--this.#connecting < this.#waiting.length) this.#waiting.shift()?.reject(error);
      },
    );
  }

  async #connect(): Promise<Session> {
    const session = this.#closed ? undefined : await this.#connector.connect();
    if (!session || this.#closed) {
      if (session) destroy(session.client);
      throw new Error('The index is closed');
    }
    this.#sessions.add(session);
    for (const event of ['error', 'end'] as const) session.client.once(event, () => this.#discard(session));
    return session;
  }

  #discard(session: Session): void {
    this.#sessions.delete(session);
    this.#idle.delete(session);
    destroy(session.client);
  }
}
