import { mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { storeContract } from './testing/store-contract.js';
import { never, open, readAll } from './testing/store-helpers.js';

const scratch = mkdtempSync(join(tmpdir(), 'hedgerow-store-'));
const at = (...names) => ({ kind: 'directory', path: join(scratch, ...names) });
afterAll(() => rmSync(scratch, { recursive: true }));

describe('the directory store', () => {
  storeContract(() => at('not', 'yet', 'made'));

  it.each(['../outside', 'a/../../outside', '/outside', '', 'a//b', '.', '..\\outside', 'a\0', '.staging/x'])(
    'refuses the key %j',
    async (key) => {
      const store = await open(at('fenced', 'root'));
      await expect(store.write(key, [Buffer.from('x')], never)).rejects.toMatchObject({ kind: 'denied' });
      await expect(readAll(store, key, 0, 1)).rejects.toMatchObject({ kind: 'denied' });
      await expect(store.delete(key, never)).rejects.toMatchObject({ kind: 'denied' });
      expect(readdirSync(at('fenced').path, { recursive: true })).toEqual(['root']);
    },
  );

  it('does not mistake a vanished directory for missing objects', async () => {
    const store = await open(at('vanishing'));
    rmSync(at('vanishing').path, { recursive: true });
    const denied = { kind: 'denied', message: expect.stringContaining('reader.data.dir') };
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject(denied);
    await expect(store.write('a', [], never)).rejects.toMatchObject(denied);
    await expect(store.probe(never)).rejects.toMatchObject(denied);
  });

  it('refuses a path that is a file', async () => {
    writeFileSync(at('file').path, '');
    await expect(open(at('file'))).rejects.toMatchObject({ kind: 'denied' });
  });

  it('writes more parts than one system call takes', async () => {
    const store = await open(at('parts'));
    const parts = Array.from({ length: 5000 }, (_, index) => Buffer.from(`${index},`));
    await store.write('a', parts, never);
    const whole = Buffer.concat(parts);
    expect(await readAll(store, 'a', 0, whole.length)).toEqual(whole);
  });

  it('removes the unfinished writes that a crash left long ago', async () => {
    const staging = at('crashed', '.staging').path;
    mkdirSync(staging, { recursive: true });
    for (const name of ['old', 'in-progress']) writeFileSync(join(staging, name), 'half');
    utimesSync(join(staging, 'old'), 1, 1);
    await open(at('crashed'));
    expect(readdirSync(staging)).toEqual(['in-progress']);
  });
});
