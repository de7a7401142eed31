export const INTRODUCTION = `# Configuration

<!-- Generated from packages/config/src. To update: UPDATE_DOCS=1 npx jest packages/config/src/reference -->

Hedgerow reads one Java properties file, which may be the broker's own \`server.properties\`. Keys that start with \`inkless.\` mean what they mean to an Inkless broker, Hedgerow's own start with \`reader.\`, and the broker's other keys are ignored.

\`\`\`properties
reader.bootstrap.servers=kafka-1:9092
reader.archive.topics=orders,logs-.*
inkless.storage.s3.bucket.name=kafka-archive
inkless.storage.s3.region=eu-west-1
\`\`\`

\`\`\`sh
hedgerow check reader.properties
hedgerow serve reader.properties --override reader.log.level=debug
\`\`\`

An override is taken literally and wins over the file. An empty one unsets a key that the file sets.

All mistakes are reported together, each with its key and line. An unknown \`reader.\` key is an error; an unknown \`inkless.\` key is a warning.

A value that is set binds. Where a default differs from Inkless's, the tables show both. SIGHUP reloads the keys marked ↻; the others need a restart.

## File format

| Topic | Rule |
|---|---|
| Encoding | Latin-1, as a broker reads it, unless a byte-order mark says UTF-8 or UTF-16. Write other characters as \`\\uXXXX\`. UTF-8 with no mark is an error in a \`reader.\` value, and a warning in the broker's. |
| Spaces and case | Spaces around a value are dropped. Booleans and choices take any letter case. |
| Numbers | Digits only: sizes are in bytes, and times in the unit that ends the key. |
| Comments | Start a line with \`#\` or \`!\`. A comment after a number, choice, name or address is skipped with a warning. In a path or a password, \`#\` belongs to the value. |
| Backslashes | A backslash starts an escape, or continues the line. Write \`C:/data\` or \`C:\\\\data\`, and \`orders\\\\.v.*\`; a single one in a path or a pattern is an error. |
| Repeated keys | The last wins, with a warning if the values differ. |
| Paths | Relative to the working directory. |
| Size | At most 4 MiB, as is each file that it names. |

## Placeholders

| Form | Gives |
|---|---|
| \`\${env:NAME}\` | An environment variable |
| \`\${file:PATH:KEY}\` | A key of another properties file, in UTF-8 |
| \`\${dir:PATH:FILE}\` | The contents of a file in a directory, such as a mounted secret |

These need no \`config.providers\`. Other names that the file gives to Kafka's three providers work too, and their \`allowlist.pattern\` and \`allowed.paths\` are honoured. Any other provider needs a JVM, and is refused by name.

A placeholder that cannot be resolved is an error, but only in a key that the command uses: a reader does not need the archiver's password.
`;
