import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import type { Hedgerow } from '@hedgerow/testkit/services';

const HOUR_MS = 3_600_000;
const IN_TOPIC = 'topic_id IN (SELECT topic_id FROM logs WHERE topic_name = ?)';

function withIndex<T>({ dataDir }: Hedgerow, use: (index: DatabaseSync) => T): T {
  const index = new DatabaseSync(join(dataDir, 'index.sqlite'));
  try {
    index.exec('PRAGMA busy_timeout = 20000');
    return use(index);
  } finally {
    index.close();
  }
}

/** Makes a topic that nobody has read yet cold, which would otherwise take at least ten seconds. */
export function ageTopic(dev: Hedgerow, topic: string): void {
  const age = `UPDATE batches SET log_append_timestamp = log_append_timestamp - ${HOUR_MS} WHERE ${IN_TOPIC}`;
  withIndex(dev, (index) => index.prepare(age).run(topic));
}

/** The keys of the objects that hold a partition, in the order of their offsets. */
export function objectKeysOf(dev: Hedgerow, topic: string, partition = 0): string[] {
  const query = `SELECT object_key FROM batches JOIN files USING (file_id)
    WHERE ${IN_TOPIC} AND partition = ? ORDER BY last_offset`;
  const rows = withIndex(dev, (index) => index.prepare(query).all(topic, partition));
  return rows.map((row) => (row as { object_key: string }).object_key);
}
