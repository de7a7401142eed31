import type { Client, QueryArrayConfig } from 'pg';
import type { Parameter, Queryable, Row } from './database.js';

export type SessionSettings = Readonly<Record<string, string | number>>;

const WRITE_LOCK = "SELECT pg_advisory_xact_lock(hashtext('hedgerow'), hashtext(current_schema()))";

/** `Client.end` waits for the server, which may be frozen. */
export function destroy(client: Client): void {
  client.connection.stream.destroy();
}

function applying(settings: SessionSettings, client: Client, lasting: 'session' | 'transaction'): string {
  const calls = Object.entries(settings).map(
    ([name, value]) =>
      `set_config('${name}', ${client.escapeLiteral(`${value}`)}, ${lasting === 'transaction'})`,
  );
  return `SELECT ${calls.join(', ')}`;
}

async function rowsOf(client: Client, statement: Omit<QueryArrayConfig, 'rowMode'>): Promise<Row[]> {
  return (await client.query({ ...statement, rowMode: 'array' })).rows;
}

/** A connection on which our settings hold. Only `inTransaction`, after `beginWriting`, can change data. */
export interface Session extends Queryable {
  readonly client: Client;
  beginWriting(): Promise<unknown>;
  readonly inTransaction: Queryable;
}

/** The server process is ours alone, so it keeps settings and prepared statements. */
async function directSession(client: Client, settings: SessionSettings): Promise<Session> {
  await client.query(applying({ ...settings, default_transaction_read_only: 'on' }, client, 'session'));
  const names = new Map<string, string>();
  const query = (text: string, values: readonly Parameter[] = []): Promise<Row[]> => {
    const name = names.get(text) ?? `hedgerow_${names.size}`;
    names.set(text, name);
    return rowsOf(client, { name, text, values: [...values] });
  };
  return {
    client,
    query,
    beginWriting: () => client.query(`BEGIN READ WRITE; ${WRITE_LOCK}`),
    inTransaction: { query },
  };
}

/** A pooler may run each transaction on another server process, and lend that to others: leave nothing on it. */
function pooledSession(client: Client, settings: SessionSettings): Session {
  const apply = applying(settings, client, 'transaction');
  const query = (text: string, values: readonly Parameter[] = []): Promise<Row[]> =>
    rowsOf(client, { text, values: [...values] });
  return {
    client,
    async query(text, values) {
      // The client pipelines these, so they cost one round trip.
      const [, rows] = await Promise.all([
        client.query(`BEGIN READ ONLY; ${apply}`),
        query(text, values),
        client.query('COMMIT'),
      ]);
      return rows;
    },
    beginWriting: () => client.query(`BEGIN READ WRITE; ${apply}; ${WRITE_LOCK}`),
    inTransaction: { query },
  };
}

/** Settings are not sent with the login, because PgBouncer refuses them there. */
export async function startSession(
  client: Client,
  settings: SessionSettings,
): Promise<Readonly<{ session: Session; isStandby: boolean }>> {
  const [server] = await rowsOf(client, { text: 'SELECT pg_backend_pid(), pg_is_in_recovery()::integer' });
  // A pooler has no one server process to name at login, so it makes up an id.
  const isDirect = server?.[0] === (client as Client & { processID: number }).processID;
  return {
    session: isDirect ? await directSession(client, settings) : pooledSession(client, settings),
    isStandby: server?.[1] === 1,
  };
}
