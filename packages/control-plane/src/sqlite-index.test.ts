import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { openBatchIndex, openOwnIndex } from './index.js';
import { SqlArchiveIndex } from './own/archives/sql-archive-index.js';
import { openSqlite } from './sql/sqlite.js';
import { describeOwnIndex } from './testing/index-contract.js';

const root = mkdtempSync(join(tmpdir(), 'hedgerow-index-'));
const dependencies = { clock: systemClock, logger: silentLogger };
let count = 0;
const fresh = () => ({ kind: 'sqlite' as const, path: join(root, `${count++}`, 'index.db') });

afterAll(() => rmSync(root, { recursive: true }));

describe('the index on SQLite', () => {
  describeOwnIndex(async () => fresh());

  it('refuses tables from a later release', async () => {
    const settings = fresh();
    await (await openOwnIndex(settings, dependencies)).close();
    new DatabaseSync(settings.path).exec('UPDATE hedgerow_index SET schema_version = 99');
    await expect(openBatchIndex(settings, dependencies)).rejects.toThrow(/version 99.*Upgrade Hedgerow/);
  });

  it('names a file that is not a database', async () => {
    const path = join(root, 'notes.txt');
    writeFileSync(path, 'some notes\n'.repeat(100));
    await expect(openOwnIndex({ kind: 'sqlite', path }, dependencies)).rejects.toThrow(
      /notes.txt.*not a database/,
    );
  });

  it('looks up an archive’s objects and partitions by key, however many there are', async () => {
    const settings = fresh();
    await (await openOwnIndex(settings, dependencies)).close();
    const database = await openSqlite(settings.path, systemClock);
    const outermost: unknown[] = [];
    const query = async (sql) => {
      outermost.push((await database.query(`EXPLAIN QUERY PLAN ${sql}`))[0][3]);
      return [];
    };
    const archives = new SqlArchiveIndex({ ...database, query }, systemClock);
    await Promise.all([archives.objects([]), archives.rowsIn([]), archives.claims([]), archives.list([])]);
    expect(outermost).toEqual(Array(5).fill(expect.stringMatching(/^SCAN json_each/)));
    await archives.objectsAfter('', 1);
    await archives.unsettledObjects(0, 1);
    await archives.objectsWithDeletedRecords(0, 0, 1);
    expect(outermost.slice(5).join()).toMatch(/object_key>.*files_to_merge.*files_to_purge/);
    await database.close();
  });
});
