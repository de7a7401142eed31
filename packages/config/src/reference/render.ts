import {
  AZURE_KEYS,
  CONTROL_PLANE_KEYS,
  GCS_KEYS,
  POSTGRES_KEYS,
  S3_KEYS,
  STORAGE_KEYS,
} from '../keys/backends.js';
import type { KeyGroup, KeySpec } from '../keys/key.js';
import {
  BROKER_OWN_KEYS,
  IDENTITY_KEYS,
  LIMIT_KEYS,
  LISTENER_KEYS,
  PROCESS_KEYS,
  QUOTA_KEYS,
  TLS_CLIENT_KEYS,
} from '../keys/network.js';
import { COLD_PATH_KEYS, FETCH_KEYS, HEDGE_KEYS, HOT_PATH_KEYS, REDIS_KEYS } from '../keys/reading.js';
import { IGNORED_INKLESS_KEYS } from '../keys/table.js';
import { ARCHIVE_KEYS, DEV_KEYS, UPKEEP_KEYS } from '../keys/writing.js';
import { MIB } from '../value-types.js';
import { INTRODUCTION } from './introduction.js';

/** The text of docs/configuration.md. */
export function renderConfigurationReference(): string {
  return `${INTRODUCTION}
## Process

${table(PROCESS_KEYS)}

## Listener and broker

${table(LISTENER_KEYS)}

Hedgerow also reads these keys of the broker's own:

${table(BROKER_OWN_KEYS)}

Some unsafe combinations are [refused](security.md#settings-that-are-refused).

## TLS

The keys have Kafka's names, under a prefix for each connection. Files are read and checked at start-up.

| Prefix | Connection |
|---|---|
| \`reader.ssl.\` | Clients to the reader |
| \`reader.broker.ssl.\` | The reader to the broker |
| \`reader.archive.ssl.\` | The archiver to the broker |
| \`reader.redis.ssl.\` | The reader to Redis |

${table(TLS_CLIENT_KEYS)}

To convert Java's stores:

\`\`\`sh
keytool -importkeystore -srckeystore keystore.jks -destkeystore keystore.p12 -deststoretype PKCS12
keytool -list -rfc -keystore truststore.jks > truststore.pem  # also for a PKCS12 truststore
\`\`\`

## Client certificates as identities

These keys let the reader connect to the broker under each client's own subject. Read [Security](security.md) first: whoever holds the authority's key can act as any user.

${table(IDENTITY_KEYS)}

## Quotas

The \`sasl\` keys give the reader a login of its own, used only to read the broker's quotas.

${table(QUOTA_KEYS)}

## Limits

${table(LIMIT_KEYS)}

## Hedging and deadlines

A hedge is a second request for a read that is slow. By default both thresholds adapt to the store. Set either one, and both are fixed, as in Inkless: one that is 0 or unset is then off.

${table(HEDGE_KEYS)}

## Hot path

Recent records are read in blocks, and cached.

${table(HOT_PATH_KEYS)}

## Cold path

Older records are read around the cache, so that a replay does not evict what other consumers need.

${table(COLD_PATH_KEYS)}

## Fetches

${table(FETCH_KEYS)}

## Batch index

| The file has | Index | Commands |
|---|---|---|
| \`inkless.control.plane.*\` | Inkless's tables in PostgreSQL, read-only | \`serve\`, \`check\`, \`explain\` |
| \`reader.index.*\` | Hedgerow's tables in PostgreSQL | All |
| Neither | SQLite, in \`reader.data.dir\` | All |

It is an error to name both, or to name Inkless's index without an object store.

${table(CONTROL_PLANE_KEYS)}

Put these keys after either prefix. Under \`inkless.control.plane.read.\` or \`reader.index.read.\`, they describe a read replica, which inherits nothing from the primary.

${table(POSTGRES_KEYS)}

## Object store

${table(STORAGE_KEYS)}

### S3

Set at most one of: a key id with its secret key, a credentials file, a provider class. With none, the SDK's default chain is used.

${table(S3_KEYS)}

### Google Cloud Storage

Set exactly one of the \`credentials\` keys.

${table(GCS_KEYS)}

### Azure Blob Storage

${table(AZURE_KEYS)}

## Redis

${table(REDIS_KEYS)}

## Archive

${table(ARCHIVE_KEYS)}

## Dev broker

${table(DEV_KEYS)}

## Uploads and clean-up

These apply where Hedgerow writes the objects.

${table(UPKEEP_KEYS)}

## Inkless keys that are accepted and ignored

Beside an Inkless broker, \`inkless.produce.*\`, \`inkless.retention.*\` and \`inkless.file.cleaner.*\` have no effect, except that the cleaner's retention period limits how long index rows are kept. These never have any:

${IGNORED_INKLESS_KEYS.map((key) => `- \`${key}\``).join('\n')}
`;
}

function table(group: KeyGroup): string {
  const rows = Object.entries(group).map(
    ([key, spec]) =>
      `| \`${key}\`${spec.reloads ? ' ↻' : ''} | ${capitalise(spec.type.expects.replace('a whole number from', 'from').replace(/^a name of letters.*/, 'a name'))} | ${describeDefault(spec)} | ${spec.doc} |`,
  );
  return ['| Key | Value | Default | Meaning |', '|---|---|---|---|', ...rows].join('\n');
}

function describeDefault({ default: value, defaultNote, inkless }: KeySpec): string {
  const size = typeof value === 'number' && value >= MIB && value % MIB === 0 ? ` (${value / MIB} MiB)` : '';
  const literal = value === undefined || value === '' ? undefined : `\`${value}\`${size}`;
  const ours = [literal, defaultNote].filter(Boolean).join('; ') || 'none';
  return inkless === undefined ? ours : `${ours} (Inkless: ${inkless})`;
}

function capitalise(text: string): string {
  return text.replace(/^(a|one|text)\b/, (word) => word.charAt(0).toUpperCase() + word.slice(1));
}
