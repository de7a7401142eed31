import { chownSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import type { Certificates } from './certificates.js';
import { type Command, run } from './child.js';
import { eventually } from './eventually.js';
import { installConda } from './install.js';
import { type LaunchOptions, launch, type Service } from './launcher.js';
import { repoRoot, tempDir } from './paths.js';
import { freePort, LOOPBACK } from './ports.js';

const USER = 'postgres';
const PASSWORD = 'test-password';
/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`. */
export const owner: Command['user'] = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

export type Database = Readonly<{
  name: string;
  /** For `new pg.Client(connection)`. */
  connection: Readonly<{ host: string; port: number; user: string; password: string; database: string }>;
  jdbcUrl: string;
  /** The `inkless.control.plane.*` keys that reach it. */
  properties: Record<string, string>;
  /** Runs on a connection of its own, as the superuser. */
  query<Row extends pg.QueryResultRow>(sql: string, values?: unknown[]): Promise<Row[]>;
}>;

interface PostgresServer extends Service {
  readonly port: number;
  readonly user: string;
  readonly password: string;
  /** A database that exists already. */
  database(name?: string): Database;
}

export interface Postgres extends PostgresServer {
  createDatabase(name?: string): Promise<Database>;
  /** A streaming replica. It runs as a local process, so start the primary with `local: true`. */
  startReplica(): Promise<PostgresReplica>;
}

export interface PostgresReplica extends PostgresServer {
  pauseReplay(): Promise<void>;
  resumeReplay(): Promise<void>;
  /** Waits until it has replayed all that the primary has written so far. */
  catchUp(): Promise<void>;
}

export type PostgresOptions = LaunchOptions &
  Readonly<{
    /** Offers TLS; connections without it are still accepted. */
    tls?: Certificates;
    settings?: Readonly<Record<string, string | number>>;
  }>;

function othersCanReach(path: string): boolean {
  return (statSync(path).mode & 0o001) !== 0 && (path === dirname(path) || othersCanReach(dirname(path)));
}

/** Another place for programs that `owner` runs, if that user can't reach the repository. */
export const ownersServicesDir = (): string | undefined =>
  owner && !othersCanReach(repoRoot) ? '/var/tmp/hedgerow-services' : undefined;

export const installPostgres = (): Promise<string> => installConda('postgresql', '>=16', ownersServicesDir());

export function databaseAt(port: number, name = 'postgres'): Database {
  const connection = { host: LOOPBACK, port, user: USER, password: PASSWORD, database: name };
  const jdbcUrl = `jdbc:postgresql://${LOOPBACK}:${port}/${name}`;
  return {
    name,
    connection,
    jdbcUrl,
    properties: {
      'inkless.control.plane.class': 'io.aiven.inkless.control_plane.postgres.PostgresControlPlane',
      'inkless.control.plane.connection.string': jdbcUrl,
      'inkless.control.plane.username': USER,
      'inkless.control.plane.password': PASSWORD,
    },
    async query<Row extends pg.QueryResultRow>(sql: string, values?: unknown[]): Promise<Row[]> {
      const client = new pg.Client({ ...connection, ssl: false, connectionTimeoutMillis: 20_000 });
      client.on('error', () => {}); // The query rejects too.
      try {
        await client.connect();
        return (await client.query<Row>(sql, values)).rows;
      } finally {
        await client.end();
      }
    },
  };
}

/** Makes a data directory at `data`, by running PostgreSQL's programs. */
type Initialize = (
  data: string,
  tool: (name: string, ...args: string[]) => Promise<string>,
) => Promise<unknown>;

export function ownedTempDir(name: string): string {
  const directory = tempDir(name);
  if (owner) chownSync(directory, owner.uid, owner.gid);
  return directory;
}

export function writeOwned(file: string, text: string): string {
  writeFileSync(file, text, { mode: 0o600 });
  if (owner) chownSync(file, owner.uid, owner.gid);
  return file;
}

async function startServer(options: PostgresOptions, initialize: Initialize): Promise<PostgresServer> {
  const { local, tls } = options;
  const port = await freePort();
  const flags = (settings: Record<string, string | number>): string[] =>
    Object.entries({ port, fsync: 'off', max_connections: 200, ...settings, ...options.settings }).map(
      ([key, value]) => `--${key}=${value}`,
    );
  const service = await launch({
    port,
    container: !local &&
      !tls && { image: 'postgres:17', args: flags({}), env: { POSTGRES_PASSWORD: PASSWORD } },
    local: async () => {
      const bin = await installPostgres();
      const cwd = ownedTempDir('postgres');
      const env = { HOME: cwd, PGPASSWORD: PASSWORD, LC_ALL: 'C' };
      const command = (name: string, args: string[]): Command => ({
        program: join(bin, name),
        args,
        cwd,
        env,
        user: owner,
      });
      const data = join(cwd, 'data');
      await initialize(data, (name, ...args) => run(command(name, args)));
      const settings = {
        listen_addresses: LOOPBACK,
        unix_socket_directories: '',
        // Files in the data directory, because a killed server would leave them in /dev/shm.
        dynamic_shared_memory_type: 'mmap',
        ...(tls && {
          ssl: 'on',
          ssl_cert_file: writeOwned(join(cwd, 'server.crt'), tls.server.cert),
          ssl_key_file: writeOwned(join(cwd, 'server.key'), tls.server.key),
          ssl_ca_file: writeOwned(join(cwd, 'ca.crt'), tls.ca),
        }),
      };
      return command('postgres', ['-D', data, ...flags(settings)]);
    },
    isReady: () => databaseAt(port).query('SELECT 1'),
    stopSignal: 'SIGINT', // SIGTERM would wait for every client to leave.
  });
  return Object.assign(service, {
    port,
    user: USER,
    password: PASSWORD,
    database: (name?: string) => databaseAt(port, name),
  });
}

async function startReplica(primary: PostgresServer, options: PostgresOptions): Promise<PostgresReplica> {
  const source = ['-h', LOOPBACK, '-p', String(primary.port), '-U', USER];
  const server = await startServer({ ...options, local: true }, (data, tool) =>
    tool('pg_basebackup', ...source, '-D', data, '--write-recovery-conf', '--checkpoint=fast', '--no-sync'),
  );
  const { query } = server.database();
  const until = (condition: string, values?: unknown[]): Promise<unknown> =>
    eventually(async () => (await query(`SELECT WHERE ${condition}`, values)).length > 0);
  return Object.assign(server, {
    async pauseReplay(): Promise<void> {
      await query('SELECT pg_wal_replay_pause()');
      await until("pg_get_wal_replay_pause_state() = 'paused'");
    },
    async resumeReplay(): Promise<void> {
      await query('SELECT pg_wal_replay_resume()');
    },
    async catchUp(): Promise<void> {
      const [written] = await primary.database().query('SELECT pg_current_wal_flush_lsn() AS lsn');
      await until('pg_last_wal_replay_lsn() >= $1', [written?.lsn]);
    },
  });
}

export async function startPostgres(options: PostgresOptions = {}): Promise<Postgres> {
  const server = await startServer(options, (data, tool) => {
    const passwordFile = writeOwned(`${data}.password`, PASSWORD);
    const login = ['-U', USER, '--auth=scram-sha-256', `--pwfile=${passwordFile}`];
    return tool('initdb', '-D', data, ...login, '--encoding=UTF8', '--no-sync');
  });
  let databaseCount = 0;
  return Object.assign(server, {
    async createDatabase(name = `test_${++databaseCount}`): Promise<Database> {
      await server.database().query(`CREATE DATABASE ${pg.escapeIdentifier(name)}`);
      return server.database(name);
    },
    startReplica: () => startReplica(server, options),
  });
}
