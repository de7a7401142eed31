import { statSync } from 'node:fs';
import type { IndexSettings } from '@hedgerow/config';
import type { Binding } from './archive-index.js';
import type { BatchIndex, BatchRow } from './batch-index.js';
import { readBinding } from './own/archives/binding.js';
import { readIndexState } from './own/migrations.js';
import { findIndexSchemas, inspectInkless } from './postgres-schemas.js';
import { type Layout, logColumns, OWN_LAYOUT } from './read-statements.js';
import { bigintOf, type IndexDependencies, IndexSetupError } from './sql/database.js';
import { PostgresDatabase } from './sql/postgres.js';
import { openSqlite } from './sql/sqlite.js';
import { type Databases, SqlBatchIndex } from './sql-batch-index.js';

export type StoredRange = Pick<BatchRow, 'objectKey' | 'byteOffset' | 'byteSize'>;

export type IndexedTopic = Readonly<{
  topicId: string;
  name: string;
  partitions: Readonly<{ partition: number; logStartOffset: bigint; highWatermark: bigint }>[];
}>;

/** The index, with the questions that only a person asks of it. */
export class InspectedIndex extends SqlBatchIndex implements BatchIndex {
  constructor(
    private readonly databases: Databases,
    private readonly tables: Layout,
  ) {
    super(databases, tables);
  }

  async countLogs(): Promise<Readonly<{ topics: number; partitions: number }>> {
    const [row] = await this.databases.reading.query('SELECT count(DISTINCT topic_id), count(*) FROM logs');
    return { topics: Number(row?.[0]), partitions: Number(row?.[1]) };
  }

  /** By name. A name comes twice when a topic was re-created and its predecessor's archive is still kept. */
  async listTopics(): Promise<IndexedTopic[]> {
    const rows = await this.databases.reading.query(
      `SELECT CAST(topic_id AS text), topic_name, partition, ${logColumns(this.tables)}
       FROM logs l ORDER BY 2, 1, 3`,
    );
    const topics = new Map<string, IndexedTopic>();
    for (const [id, name, partition, start, end] of rows) {
      if (start === null) continue;
      const topicId = String(id);
      const topic = topics.get(topicId) ?? { topicId, name: String(name), partitions: [] };
      topic.partitions.push({
        partition: Number(partition),
        logStartOffset: bigintOf(start),
        highWatermark: bigintOf(end),
      });
      topics.set(topicId, topic);
    }
    return [...topics.values()];
  }

  /** For Hedgerow's own tables: the index's id, and how it stands to a store. */
  async archiveState(): Promise<Readonly<{ id: string; binding: Binding; hasArchives: boolean }>> {
    const { primary } = this.databases;
    const [state, binding] = [await readIndexState(primary), await readBinding(primary)];
    const archives = await primary.query('SELECT 1 FROM logs WHERE archived = 1 LIMIT 1');
    return { id: state?.id ?? '', binding, hasArchives: archives.length > 0 };
  }

  /** More than one when a topic was re-created and its predecessor's archive is still kept. */
  async topicIdsNamed(name: string): Promise<string[]> {
    const sql = 'SELECT DISTINCT CAST(topic_id AS text) FROM logs WHERE topic_name = $1';
    return (await this.databases.reading.query(sql, [name])).map(([topicId]) => String(topicId));
  }

  /** Where the rows that were added last lie, the newest first. */
  async newestRanges(limit: number): Promise<StoredRange[]> {
    const rows = await this.databases.reading.query(
      `SELECT (SELECT object_key FROM files f WHERE f.file_id = b.file_id), byte_offset, byte_size
       FROM batches b ORDER BY batch_id DESC LIMIT $1`,
      [limit],
    );
    return rows.map(([objectKey, byteOffset, byteSize]) => ({
      objectKey: String(objectKey),
      byteOffset: Number(byteOffset),
      byteSize: Number(byteSize),
    }));
  }
}

/** Unlike `openBatchIndex`, it creates and upgrades nothing: `null` means that our tables are not there yet. */
export async function inspectIndex(
  settings: IndexSettings,
  dependencies: IndexDependencies,
): Promise<InspectedIndex | null> {
  const databases = await connect(settings, dependencies);
  if (!databases) return null;
  let index: InspectedIndex | null = null;
  try {
    const layout = await findLayout(settings, databases, dependencies);
    index = layout && new InspectedIndex(databases, layout);
    return index;
  } finally {
    if (!index) await Promise.all([databases.reading.close(), databases.primary.close()]);
  }
}

async function connect(settings: IndexSettings, dependencies: IndexDependencies): Promise<Databases | null> {
  if (settings.kind === 'sqlite') {
    if (!statSync(settings.path, { throwIfNoEntry: false })?.size) return null;
    const database = await openSqlite(settings.path, dependencies.clock);
    return { reading: database, primary: database };
  }
  const primary = new PostgresDatabase(settings.primary, 'confirm', dependencies);
  const reading = settings.replica ? new PostgresDatabase(settings.replica, 'read', dependencies) : primary;
  return { reading, primary };
}

async function findLayout(
  settings: IndexSettings,
  { reading, primary }: Databases,
  { logger }: IndexDependencies,
): Promise<Layout | null> {
  if (settings.kind === 'postgres') {
    if (settings.owner === 'inkless') return inspectInkless(reading, logger);
    const schemas = await findIndexSchemas(primary);
    if (schemas.some(({ owner }) => owner === 'inkless')) {
      throw new IndexSetupError(
        "The database holds Inkless's tables. Name it under inkless.control.plane.*, or give Hedgerow's own index another database.",
      );
    }
    if (!schemas.some(({ onSearchPath }) => onSearchPath)) return null;
  }
  if (!(await readIndexState(primary))?.current) {
    throw new IndexSetupError(
      'The tables are those of an earlier release. The next serve, archive or dev upgrades them.',
    );
  }
  return OWN_LAYOUT;
}
