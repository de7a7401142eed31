import {
  type Database,
  eventually,
  type Hedgerow,
  type Properties,
  startHedgerow,
} from '@hedgerow/testkit/services';

/** One file for `archive`, `serve` and `trim`. It archives every topic, with little delay. */
export function archiveProperties(bootstrap: string, database: Database, store: Properties): Properties {
  return {
    ...store,
    'reader.bootstrap.servers': bootstrap,
    'reader.index.connection.string': database.jdbcUrl,
    'reader.index.username': database.connection.user,
    'reader.index.password': database.connection.password,
    // Each index has an archive of its own.
    'inkless.object.key.prefix': database.connection.database,
    'reader.archive.group.id': `archive-${database.connection.database}`,
    'reader.archive.topics': '.*',
    'reader.archive.flush.ms': 50,
    'reader.archive.refresh.interval.ms': 200,
  };
}

export async function startArchiveAndReader(
  properties: Properties,
  readerOnly: Properties = {},
): Promise<{ archiver: Hedgerow; reader: Hedgerow }> {
  const [archiver, reader] = await Promise.all([
    startHedgerow('archive', properties),
    startHedgerow('serve', { ...properties, ...readerOnly }),
  ]);
  return { archiver, reader };
}

/** Waits until the archive of a partition holds everything below `offset`. */
export async function untilArchived(
  database: Database,
  topic: string,
  offset: number,
  partition = 0,
): Promise<void> {
  const sql = 'SELECT FROM logs WHERE topic_name = $1 AND partition = $2 AND high_watermark >= $3';
  await eventually(async () => (await database.query(sql, [topic, partition, offset])).length > 0, 60_000);
}
