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
  LIMIT_KEYS,
  LISTENER_KEYS,
  PROCESS_KEYS,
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

These of the broker's own keys are read. Its others are ignored, whatever they hold.

${table(BROKER_OWN_KEYS)}

Start-up is refused when:

- the reader has a certificate for a broker listener of protocol SSL, where it would become every client's identity. With SASL_SSL it is allowed, since each client logs in as itself;
- the listener is bound or advertised off loopback without TLS, while the broker's listener encrypts;
- the listener says SASL while the broker's listener asks for no login;
- the listener is the broker's own address, or its port leaves no room for 32 more;
- TLS or SASL keys are set for a connection that would not use them.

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

## Limits

${table(LIMIT_KEYS)}

## Hedging and deadlines

With neither threshold set, both adapt to the store. With either set, both mean what they mean in Inkless: 0 or unset is off.

${table(HEDGE_KEYS)}

## Hot path

${table(HOT_PATH_KEYS)}

## Cold path

${table(COLD_PATH_KEYS)}

## Fetches

${table(FETCH_KEYS)}

## Batch index

| The file has | Index | Commands |
|---|---|---|
| \`inkless.control.plane.*\` | Inkless's tables in PostgreSQL, read-only | \`serve\`, \`check\`, \`explain\` |
| \`reader.index.*\` | Hedgerow's tables in PostgreSQL | All |
| Neither | SQLite, in \`reader.data.dir\` | All |

Naming both is an error. So is a control plane that Hedgerow cannot use, or one of Inkless's with no object store: it never falls back to SQLite.

${table(CONTROL_PLANE_KEYS)}

These keys follow either prefix. Under \`inkless.control.plane.read.\` or \`reader.index.read.\`, they describe a read replica, which inherits nothing from the primary.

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
      `| \`${key}\`${spec.reloads ? ' ↻' : ''} | ${capitalise(spec.type.expects)} | ${describeDefault(spec)} | ${spec.doc} |`,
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
