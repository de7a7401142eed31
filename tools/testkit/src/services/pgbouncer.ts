import { join } from 'node:path';
import { findOrUnpack } from './debian.js';
import { launch, type Service } from './launcher.js';
import { freePort, LOOPBACK } from './ports.js';
import {
  type Database,
  databaseAt,
  ownedTempDir,
  owner,
  ownersServicesDir,
  type Postgres,
  writeOwned,
} from './postgres.js';

export type PgBouncerOptions = Readonly<{
  mode: 'session' | 'transaction';
  /** Server connections for each database. Default: 20. */
  poolSize?: number;
}>;

export interface PgBouncer extends Service {
  readonly port: number;
  /** One of the server's databases, reached through the pooler. */
  database(name?: string): Database;
}

export const installPgBouncer = (): Promise<string> =>
  findOrUnpack('pgbouncer', ['pgbouncer', 'libc-ares2', 'libevent-2.1-7'], ownersServicesDir());

/** With PgBouncer's default settings, so it ignores no start-up parameter and tracks no prepared statement. */
export async function startPgBouncer(
  postgres: Postgres,
  { mode, poolSize = 20 }: PgBouncerOptions,
): Promise<PgBouncer> {
  const port = await freePort();
  const cwd = ownedTempDir('pgbouncer');
  const file = writeOwned(
    join(cwd, 'pgbouncer.ini'),
    [
      '[databases]',
      `* = host=${LOOPBACK} port=${postgres.port}`,
      '[pgbouncer]',
      `listen_addr = ${LOOPBACK}`,
      `listen_port = ${port}`,
      'unix_socket_dir =',
      'auth_type = scram-sha-256',
      `auth_file = ${writeOwned(join(cwd, 'users.txt'), `"${postgres.user}" "${postgres.password}"\n`)}`,
      `pool_mode = ${mode}`,
      `default_pool_size = ${poolSize}\n`,
    ].join('\n'),
  );
  const service = await launch({
    port,
    local: async () => ({
      program: join(await installPgBouncer(), 'pgbouncer'),
      args: [file],
      cwd,
      user: owner,
    }),
    isReady: () => databaseAt(port).query('SELECT 1'),
    stopSignal: 'SIGQUIT', // SIGTERM may wait for every client to leave.
  });
  return Object.assign(service, { port, database: (name?: string) => databaseAt(port, name) });
}
