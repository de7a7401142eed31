import { openOwnIndex } from '@hedgerow/control-plane';
import { systemClock } from '@hedgerow/runtime';
import { type CommonOptions, configSource } from '../config-source.js';
import { createLogger } from '../logger.js';

type TrimOptions = CommonOptions & Readonly<{ topic: string; partition: number; offset: bigint | 'end' }>;

export async function trim(file: string, options: TrimOptions): Promise<void> {
  const { topic, partition } = options;
  const { config } = configSource('trim', file, options)();
  const index = await openOwnIndex(config.index, { clock: systemClock, logger: createLogger(config) });
  try {
    const matches = (await index.listArchives()).filter(
      (archive) => [archive.topicName, archive.topicId].includes(topic) && archive.partition === partition,
    );
    const [archive, ...others] = matches;
    if (!archive) throw new Error(`there is no archive of partition ${partition} of "${topic}"`);
    if (others.length > 0) {
      const ids = matches.map(({ topicId }) => topicId).join(', ');
      throw new Error(
        `"${topic}" has been re-created, and has several archives. Give --topic one of their ids: ${ids}`,
      );
    }
    const offset = options.offset === 'end' ? archive.nextOffset : options.offset;
    if (offset > archive.nextOffset) {
      throw new Error(`the archive ends at offset ${archive.nextOffset}. To empty it, give --offset end`);
    }
    const start = await index.trim(archive, offset);
    process.stdout.write(`The archive of ${archive.topicName}-${partition} now starts at offset ${start}.\n`);
  } finally {
    await index.close();
  }
}
