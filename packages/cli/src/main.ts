#!/usr/bin/env node
import { reasonOf } from '@hedgerow/runtime';
import { Command, InvalidArgumentError, Option } from 'commander';
import { version } from '../../../package.json';
import { setHeapFlags } from './heap-flags.js';

// Each command's code loads only when it runs, so that `--help` answers at once.

const program = new Command('hedgerow')
  .description(
    'A reader service beside a Kafka broker: hedged, cached and read-ahead fetches from object storage',
  )
  .version(version)
  .showHelpAfterError('(add --help for usage)')
  .hook('preAction', (_, action) => setHeapFlags(action.name()));

function command(name: string, description: string, fileIsOptional = false): Command {
  return program
    .command(name)
    .description(description)
    .argument(
      fileIsOptional ? '[file]' : '<file>',
      'a properties file, such as the broker’s own server.properties',
    )
    .option(
      '--override <key=value>',
      'set a key, over the file; repeatable',
      (item, items: string[] = []) => [...items, item],
    );
}

function wholeNumber(text: string, bits: number): bigint {
  if (/^\d+$/.test(text) && BigInt(text) < 2n ** BigInt(bits)) return BigInt(text);
  throw new InvalidArgumentError(`It must be a whole number from 0 to ${2n ** BigInt(bits) - 1n}.`);
}

const partitionNumber = (text: string): number => Number(wholeNumber(text, 31));
const offsetNumber = (text: string): bigint => wholeNumber(text, 63);

/** A time without a zone would delete hours more on one machine than on another. */
function timeMs(text: string): number {
  const [, day = ''] = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/.exec(text) ?? [];
  const isRealDay = !Number.isNaN(Date.parse(day)) && new Date(day).toISOString().startsWith(day);
  if (isRealDay && !Number.isNaN(Date.parse(text))) return Date.parse(text);
  throw new InvalidArgumentError(
    'It must be a date in UTC, as 2026-01-31, or a time with its zone, as 2026-01-31T09:00:00+01:00.',
  );
}

command('dev', 'run a reader with a small broker of its own, on this machine', true)
  .option('--sample', 'create and fill a topic named "sample"')
  .action(async (file, options) => (await import('./commands/dev.js')).dev(file, options));

command('serve', 'run a reader beside a Kafka or Inkless broker').action(async (file, options) =>
  (await import('./commands/serve.js')).serve(file, options),
);

command('archive', 'copy a Kafka broker’s topics to object storage').action(async (file, options) =>
  (await import('./commands/archive.js')).archive(file, options),
);

command('trim', 'delete archived records below an offset or before a time')
  .requiredOption('--topic <name>', 'the topic, by name or id')
  .option('--partition <number>', 'the partition (default: all)', partitionNumber)
  .option('--offset <offset>', 'the first offset to keep, or "end"', (text) =>
    text === 'end' ? text : offsetNumber(text),
  )
  .addOption(
    new Option(
      '--before <time>',
      'keep from the first record of this time or later, such as 2026-01-31T00:00:00Z',
    )
      .argParser(timeMs)
      .conflicts('offset'),
  )
  .option('--dry-run', 'show what would be deleted')
  .action(async (file, options) => (await import('./commands/trim.js')).trim(file, options));

command('status', 'show what is archived, how far behind it is, and what needs a person')
  .option('--json', 'print JSON')
  .action(async (file, options) => (await import('./commands/status.js')).status(file, options));

command('verify', 'compare the index with the store')
  .option('--checksums', 'also read and check every record')
  .action(async (file, options) => (await import('./commands/verify.js')).verify(file, options));

command('reindex', 'rebuild the index from the store')
  .option('--archive <id>', 'which archive, if the store holds several')
  .action(async (file, options) => (await import('./commands/reindex.js')).reindex(file, options));

command('replay', 'serve an archive read-only on this machine, with no broker and no index')
  .option('--archive <id>', 'which archive, if the store holds several')
  .action(async (file, options) => (await import('./commands/replay.js')).replay(file, options));

command('accept-gap', 'let consumers go on past records that were never archived')
  .requiredOption('--topic <name>', 'the topic, by name or id')
  .option('--partition <number>', 'the partition (default: all)', partitionNumber)
  .option(
    '--retire',
    'also accept what the broker deletes from now on, for a topic that is no longer archived',
  )
  .action(async (file, options) => (await import('./commands/accept-gap.js')).acceptGap(file, options));

command('check', 'validate the settings, and try the broker, the index, the store and Redis')
  .option('--probe', 'also time real reads, and show what hedging would do')
  .option('--json', 'print JSON')
  .action(async (file, options) => (await import('./commands/check.js')).check(file, options));

command('explain', 'show what a fetch would do')
  .requiredOption('--topic <name>', 'the topic')
  .requiredOption('--partition <number>', 'the partition', partitionNumber)
  .requiredOption('--offset <offset>', 'the offset to fetch', offsetNumber)
  .option('--json', 'print JSON')
  .action(async (file, options) => (await import('./commands/explain.js')).explain(file, options));

program.parseAsync().then(
  // An SDK's idle sockets would keep the process alive. Output to a pipe has to be flushed first.
  () => process.stdout.write('', () => process.exit()),
  (error: unknown) => {
    process.stderr.write(`hedgerow: ${reasonOf(error)}\n`);
    process.exit(1);
  },
);
