import type { Key } from '../keys/table.js';

/** The keys that most deployments set, each with the reason to set it. */
const MAIN_KEYS = {
  'reader.bootstrap.servers': 'The Kafka brokers that Hedgerow stands beside.',
  'reader.broker.security.protocol': 'How to reach them, if not in plain text.',
  'reader.listeners': 'Where clients connect. By default only this host can.',
  'reader.advertised.listeners': 'The address that clients are told to use.',
  'reader.ssl.keystore.location': "The reader's certificate and key, for a TLS listener.",
  'reader.http.listener': 'Where metrics and health checks are served.',
  'reader.memory.max.bytes': 'The memory for caches and reads. The process takes up to 200 MiB more.',
  'inkless.storage.s3.bucket.name':
    'The bucket. [Google Cloud and Azure](#object-store) have keys of their own.',
  'inkless.storage.s3.region': "The bucket's region.",
  'inkless.control.plane.connection.string':
    "Beside Inkless: its PostgreSQL database, with `.username` and `.password`. The broker's own file has these.",
  'reader.index.connection.string':
    "Beside Apache Kafka: a PostgreSQL database for the archive's index, with `.username` and `.password`.",
  'reader.archive.topics': 'The topics to archive, as names or patterns.',
  'reader.archive.retention.ms': 'How long to keep archived records, if not for ever.',
  'reader.archive.sasl.jaas.config': "The archiver's login, if the brokers ask for one.",
  'reader.redis.url': 'A cache that several readers share.',
} satisfies Partial<Record<Key, string>>;

export const INTRODUCTION = `# Configuration

<!-- Generated from packages/config/src. To update: UPDATE_DOCS=1 npx jest packages/config/src/reference -->

Hedgerow reads one Java properties file, which may be the broker's own \`server.properties\`. Most deployments set only these keys:

| Key | What it sets |
|---|---|
${Object.entries(MAIN_KEYS)
  .map(([key, purpose]) => `| \`${key}\` | ${purpose} |`)
  .join('\n')}

This file archives two sets of topics to S3, and serves them on the same host:

\`\`\`properties
reader.bootstrap.servers=kafka-1:9092
reader.archive.topics=orders,logs-.*
inkless.storage.s3.bucket.name=kafka-archive
inkless.storage.s3.region=eu-west-1
\`\`\`

Run \`hedgerow check reader.properties\` after each change. It lists every mistake with its line, shows where each value came from, and hides secrets.

Hedgerow's own keys start with \`reader.\`, and an unknown one is an error. Keys that start with \`inkless.\` mean what they mean to an Inkless broker, and an unknown one is a warning. The broker's other keys are ignored, and so are a Java client's tuning keys, such as \`reader.archive.client.dns.lookup\`. SIGHUP reloads the keys marked ↻ below; the rest need a restart.

## Where values come from

The first of these that sets a key wins:

| Source | Example |
|---|---|
| The command line | \`--override reader.log.level=debug\` |
| The file | \`reader.log.level=debug\` |
| The file, under the variable's name | \`KAFKA_READER_LOG_LEVEL=debug\` |
| The environment | \`KAFKA_READER_LOG_LEVEL=debug\` |

An empty override, such as \`--override reader.redis.url=\`, unsets a key.

Variables are named as for Kafka's Docker image: \`KAFKA_\`, then the key in capitals with \`_\` for each dot. Only \`KAFKA_READER_*\` and \`KAFKA_INKLESS_*\` are read. The variables that Kubernetes sets for a Service named \`kafka-reader\` are ignored. To use variables alone, give \`/dev/null\` as the file.

## Keeping secrets out of the file

| Placeholder | Gives |
|---|---|
| \`\${env:NAME}\` | An environment variable |
| \`\${file:PATH:KEY}\` | A key of another properties file, in UTF-8 |
| \`\${dir:PATH:FILE}\` | The contents of a file in a directory, such as a mounted secret |

These work without \`config.providers\`. If the file gives Kafka's three providers other names, those work too, with their \`allowlist.pattern\` and \`allowed.paths\`. Any other provider needs a JVM and is refused.

A placeholder that cannot be resolved is an error only if the command uses that key. A reader, for example, does not need the archiver's password.

## File format

| Topic | Rule |
|---|---|
| Encoding | Latin-1, as a broker reads it, unless a byte-order mark says UTF-8 or UTF-16. Write other characters as \`\\uXXXX\`. UTF-8 with no mark is an error in a \`reader.\` value, and a warning in the broker's. |
| Spaces and case | Spaces around a value are dropped. Booleans and choices take any letter case. |
| Numbers | Digits only: sizes are in bytes, and times in the unit that ends the key. |
| Comments | Start a line with \`#\` or \`!\`. A comment after a number, choice, name or address is skipped with a warning. In a path or a password, \`#\` belongs to the value. |
| Backslashes | A backslash starts an escape, or continues the line. Write \`C:/data\` or \`C:\\\\data\`, and \`orders\\\\.v.*\`; a single one in a path or a pattern is an error. Overrides and variables have no escapes. |
| Repeated keys | The last wins, with a warning if the values differ. |
| Paths | Relative to the working directory. |
| Size | At most 4 MiB, as is each file that it names. |

The rest of this page lists every key. Where a default differs from Inkless's, it shows both.
`;
