import type { Logger } from '@hedgerow/runtime';
import { MARKER_TABLE } from './own/migrations.js';
import type { Layout } from './read-statements.js';
import { IndexSetupError, type Queryable } from './sql/database.js';

const OLDEST_INKLESS_VERSION = 12;
const NEWEST_INKLESS_VERSION = 32;

type Schema = Readonly<{ name: string; owner: Layout['owner']; onSearchPath: boolean }>;

/** Every batch index in the database. The catalog lists tables whatever the role's privileges. */
export async function findIndexSchemas(database: Queryable): Promise<Schema[]> {
  const rows = await database.query(
    `SELECT s.nspname::text,
       EXISTS (SELECT FROM pg_class WHERE relnamespace = s.oid AND relname = '${MARKER_TABLE}')::integer,
       pg_table_is_visible(t.oid)::integer
     FROM pg_class t
     JOIN pg_namespace s ON s.oid = t.relnamespace
     JOIN pg_attribute c ON c.attrelid = t.oid AND c.attname = 'high_watermark'
     WHERE t.relname = 'logs'`,
  );
  return rows.map(([name, marked, visible]) => ({
    name: String(name),
    owner: marked === 1 ? 'hedgerow' : 'inkless',
    onSearchPath: visible === 1,
  }));
}

function explainMissingInkless(schemas: readonly Schema[]): string {
  const elsewhere = schemas.find((schema) => schema.owner === 'inkless');
  if (elsewhere) {
    return `Inkless's tables are in the schema "${elsewhere.name}", which this role does not see. Set currentSchema in the connection string, and grant the role USAGE on that schema.`;
  }
  return schemas.length > 0
    ? "The database holds Hedgerow's own tables, but the settings name it as Inkless's control plane."
    : 'The database is not an Inkless control plane: it has no logs table. Check the database name in the connection string, and that the broker has started once.';
}

export async function inspectInkless(database: Queryable, logger: Logger): Promise<Layout> {
  const schemas = await findIndexSchemas(database);
  if (!schemas.some((schema) => schema.owner === 'inkless' && schema.onSearchPath)) {
    throw new IndexSetupError(explainMissingInkless(schemas));
  }
  const unreadable = await database.query(
    `SELECT name FROM unnest(ARRAY['logs', 'batches', 'files', 'flyway_schema_history']) name
     WHERE has_table_privilege(to_regclass(name), 'SELECT') IS NOT TRUE`,
  );
  if (unreadable.length > 0) {
    throw new IndexSetupError(
      `These tables of Inkless's are missing, or the role lacks SELECT on them: ${unreadable.join(', ')}`,
    );
  }
  const [newest] = await database.query(
    "SELECT max(substring(version FROM '^[0-9]+')::numeric) FROM flyway_schema_history WHERE success",
  );
  const version = Number(newest?.[0]);
  if (version < OLDEST_INKLESS_VERSION) {
    throw new IndexSetupError(
      `Inkless's schema is at V${version}, and V${OLDEST_INKLESS_VERSION} or later is needed: before it, rows could move between objects. Upgrade the broker.`,
    );
  }
  if (version > NEWEST_INKLESS_VERSION) {
    logger.warn(
      { version, newestKnown: NEWEST_INKLESS_VERSION },
      "Inkless's schema is newer than any that this release knows; reading it as the newest known",
    );
  }
  // Some version numbers were given out twice, so columns are found by their presence.
  const columns = await database.query(
    "SELECT attname::text FROM pg_attribute WHERE attrelid = 'logs'::regclass AND NOT attisdropped",
  );
  return { owner: 'inkless', logColumns: columns.map(([name]) => String(name)) };
}
