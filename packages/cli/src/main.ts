#!/usr/bin/env node
import { reasonOf } from '@hedgerow/runtime';
import { Command } from 'commander';
import { version } from '../../../package.json';

// Each command's code loads only when it runs, so that `--help` answers at once.

const program = new Command('hedgerow')
  .description(
    'A reader service beside a Kafka broker: hedged, cached and read-ahead fetches from object storage',
  )
  .version(version)
  .showHelpAfterError('(add --help for usage)');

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

command('dev', 'run a reader with a small broker of its own, on this machine', true)
  .option('--sample', 'create and fill a topic named "sample"')
  .action(async (file, options) => (await import('./commands/dev.js')).dev(file, options));

command('serve', 'run a reader beside a Kafka or Inkless broker').action(async (file, options) =>
  (await import('./commands/serve.js')).serve(file, options),
);

program.parseAsync().then(
  () => process.exit(),
  (error: unknown) => {
    process.stderr.write(`hedgerow: ${reasonOf(error)}\n`);
    process.exit(1);
  },
);
