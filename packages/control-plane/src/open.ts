import type { IndexSettings, PostgresSettings } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';
import type { BatchIndex } from './batch-index.js';
import { MARKER_TABLE, migrate, readIndexState } from './own/migrations.js';
import { SqlOwnIndex } from './own/sql-own-index.js';
import type { OwnIndex } from './own-index.js';
import { findIndexSchemas, inspectInkless } from './postgres-schemas.js';
import { OWN_LAYOUT } from './read-statements.js';
import type { RewindGuard } from './rewind-guard.js';
import { type Database, type IndexDependencies, IndexSetupError } from './sql/database.js';
import { isOutage } from './sql/outage.js';
import { PostgresDatabase } from './sql/postgres.js';
import { openSqlite } from './sql/sqlite.js';
import { WatchedReplica } from './sql/watched-replica.js';
import { type Databases, SqlBatchIndex } from './sql-batch-index.js';

export type ReadingDependencies = IndexDependencies & Readonly<{ guard?: RewindGuard }>;
type OpenTables = Readonly<{ id: string; databases: Databases }>;

async function closingOnFailure<T>({ reading, primary }: Databases, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    await Promise.all([reading.close(), primary.close()]);
    throw error;
  }
}

async function migrateOrExplain(database: Database): Promise<string> {
  try {
    return await migrate(database);
  } catch (error) {
    if (error instanceof IndexSetupError || isOutage(error)) throw error;
    const reason = reasonOf(error);
    const advice = reason.includes('already exists')
      ? "The database holds tables that are neither ours nor Inkless's: give Hedgerow a database or schema of its own."
      : 'They are made by the first command that runs with the right to create tables.';
    throw new IndexSetupError(`Cannot create or upgrade the index tables: ${reason}. ${advice}`);
  }
}

async function openOwnSqlite(path: string, { clock }: IndexDependencies): Promise<OpenTables> {
  const database = await openSqlite(path, clock);
  const databases = { reading: database, primary: database };
  return closingOnFailure(databases, async () => {
    const marker = await database.query('SELECT 1 FROM sqlite_master WHERE name = $1', [MARKER_TABLE]);
    const state = marker.length > 0 ? await readIndexState(database) : null;
    return { id: state?.current ? state.id : await migrateOrExplain(database), databases };
  });
}

/** Pools connect on first use. Without a replica, reads share the primary's. */
function postgresDatabases(
  { primary, replica }: Readonly<{ primary: PostgresSettings; replica: PostgresSettings | null }>,
  purpose: 'confirm' | 'write',
  dependencies: IndexDependencies,
): Databases {
  const primaryDatabase = new PostgresDatabase(primary, purpose, dependencies);
  return {
    primary: primaryDatabase,
    reading: replica ? new PostgresDatabase(replica, 'read', dependencies) : primaryDatabase,
  };
}

async function openOwnTables(
  settings: IndexSettings,
  purpose: 'confirm' | 'write',
  dependencies: IndexDependencies,
): Promise<OpenTables> {
  if (settings.kind === 'sqlite') return openOwnSqlite(settings.path, dependencies);
  const { reading, primary } = postgresDatabases(settings, purpose, dependencies);
  const databases = {
    primary,
    reading: settings.replica ? new WatchedReplica(reading, primary, dependencies) : primary,
  };
  return closingOnFailure(databases, async () => {
    const schemas = await findIndexSchemas(databases.primary);
    const inkless = schemas.find((schema) => schema.owner === 'inkless');
    if (inkless) {
      throw new IndexSetupError(
        `The database holds Inkless's tables, in the schema "${inkless.name}". Hedgerow never writes to such a database: give its own index another one.`,
      );
    }
    const state = schemas.some((schema) => schema.onSearchPath)
      ? await readIndexState(databases.primary)
      : null;
    if (state?.current) return { id: state.id, databases };
    const writable = new PostgresDatabase(settings.primary, 'write', dependencies);
    return { id: await migrateOrExplain(writable).finally(() => writable.close()), databases };
  });
}

/** For reading. Hedgerow's own tables are created if they are missing; Inkless's are never touched, nor guarded. */
export async function openBatchIndex(
  settings: IndexSettings,
  dependencies: ReadingDependencies,
): Promise<BatchIndex> {
  if (settings.kind === 'postgres' && settings.owner === 'inkless') {
    const databases = postgresDatabases(settings, 'confirm', dependencies);
    const layout = await closingOnFailure(databases, () =>
      inspectInkless(databases.reading, dependencies.logger),
    );
    return new SqlBatchIndex(databases, layout);
  }
  const { databases } = await openOwnTables(settings, 'confirm', dependencies);
  return new SqlBatchIndex(databases, OWN_LAYOUT, dependencies.guard);
}

/** For reading and writing Hedgerow's own tables, which it creates or upgrades. */
export async function openOwnIndex(
  settings: IndexSettings,
  dependencies: IndexDependencies,
): Promise<OwnIndex> {
  if (settings.kind === 'postgres' && settings.owner === 'inkless') {
    throw new IndexSetupError(
      "This command writes to the index, but the settings name Inkless's control plane, which Hedgerow only reads.",
    );
  }
  const { id, databases } = await openOwnTables(settings, 'write', dependencies);
  return new SqlOwnIndex(id, databases, dependencies.clock);
}
