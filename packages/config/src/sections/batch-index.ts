import { join } from 'node:path';
import { isKey } from '../keys/table.js';
import type { IndexSettings, PostgresSettings } from '../settings.js';
import type { Values } from '../values.js';
import { asTimerDelay } from './reading.js';

const INKLESS = 'inkless.control.plane.';
const OURS = 'reader.index.';
const CLASS = 'inkless.control.plane.class';

type Prefix = `${typeof INKLESS | typeof OURS}${'' | 'read.'}`;

/** SQLite only when nothing in the file points elsewhere: an empty local index would hide the real one. */
export function indexSettings(values: Values): IndexSettings {
  const isDisklessBroker = values.quietly().get('diskless.storage.system.enable') === true;
  const ourKey = values.setKeysUnder(OURS).find(isKey);
  if (isDisklessBroker || values.setKeysUnder(INKLESS).length > 0) {
    values.get(CLASS);
    if (isDisklessBroker)
      values.required(
        CLASS,
        'with diskless storage on: without it the broker keeps its index in memory, where no reader can see it',
      );
    if (ourKey) values.fail(ourKey, `names a second index beside ${INKLESS}*: keep one of them`);
    return postgresIndex(values, 'inkless', INKLESS);
  }
  if (ourKey) return postgresIndex(values, 'hedgerow', OURS);
  return { kind: 'sqlite', path: join(values.get('reader.data.dir'), 'index.sqlite') };
}

function postgresIndex(
  values: Values,
  owner: 'inkless' | 'hedgerow',
  prefix: typeof INKLESS | typeof OURS,
): IndexSettings {
  const hasReplica = values.setKeysUnder(`${prefix}read.`).length > 0;
  return {
    kind: 'postgres',
    owner,
    primary: postgresSettings(values, prefix, 'for an index in PostgreSQL'),
    replica: hasReplica
      ? postgresSettings(values, `${prefix}read.`, 'for a read replica, which inherits nothing')
      : null,
  };
}

function postgresSettings(values: Values, prefix: Prefix, purpose: string): PostgresSettings {
  const [jdbcUrl = '', username = ''] = ([`${prefix}connection.string`, `${prefix}username`] as const).map(
    (key) => {
      if (!values.isSet(key)) values.fail(key, `is required ${purpose}`, CLASS);
      return values.get(key);
    },
  );
  const password = values.get(`${prefix}password`);
  return {
    jdbcUrl,
    username,
    ...(password && { password }),
    maxConnections: values.get(`${prefix}max.connections`),
    poolTimeoutMs: asTimerDelay(values.get(`${prefix}connection.pool.timeout.ms`)),
    socketTimeoutMs: values.get(`${prefix}socket.timeout.ms`),
    connectTimeoutMs: values.get(`${prefix}tcp.connect.timeout.ms`),
  };
}
