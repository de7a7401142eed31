import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import Libsql from 'libsql';
import { openBatchIndex, openOwnIndex } from './index.js';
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
    new Libsql(settings.path).exec('UPDATE hedgerow_index SET schema_version = 99');
    await expect(openBatchIndex(settings, dependencies)).rejects.toThrow(/version 99.*Upgrade Hedgerow/);
  });

  it('names a file that is not a database', async () => {
    const path = join(root, 'notes.txt');
    writeFileSync(path, 'some notes\n'.repeat(100));
    await expect(openOwnIndex({ kind: 'sqlite', path }, dependencies)).rejects.toThrow(
      /notes.txt.*not a database/,
    );
  });
});
