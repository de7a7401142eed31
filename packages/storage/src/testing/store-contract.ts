import { randomBytes, randomUUID } from 'node:crypto';
import { listObjects } from '../listing.js';
import type { ObjectStore } from '../object-store.js';
import { never, open, readAll } from './store-helpers.js';

const MIB = 1024 * 1024;

/** What every store must do. `settings` is called once the store's server is up. */
export function storeContract(settings) {
  const data = randomBytes(3 * MIB + 17);
  const root = randomUUID();
  const key = `${root}/data`;
  let store: ObjectStore;

  beforeAll(async () => {
    store = await open(settings());
    await store.write(key, [data.subarray(0, 5), new Uint8Array(0), new Uint8Array(data.subarray(5))], never);
  });
  afterAll(() => store?.close());

  it.each([
    ['the whole object', 0, data.length],
    ['the first byte', 0, 1],
    ['the last byte', data.length - 1, data.length],
    ['an unaligned middle', 12_345, 2 * MIB + 1],
  ])('reads %s', async (_name, start, end) => {
    expect((await readAll(store, key, start, end)).equals(data.subarray(start, end))).toBe(true);
  });

  it('streams a large range in several chunks', async () => {
    const onChunk = jest.fn();
    await store.read(key, { start: 0, end: data.length }, never, onChunk);
    expect(onChunk.mock.calls.length).toBeGreaterThan(2);
  });

  it('keeps apart more concurrent reads than it has connections', async () => {
    const starts = Array.from({ length: 24 }, (_, index) => index * 100_003);
    const reads = await Promise.all(starts.map((start) => readAll(store, key, start, start + 300_000)));
    expect(
      Buffer.concat(reads).equals(Buffer.concat(starts.map((at) => data.subarray(at, at + 300_000)))),
    ).toBe(true);
  });

  it.each([
    ['ends', data.length - 5],
    ['starts', data.length + 5],
  ])('hands over nothing of a range that %s past the object', async (_name, start) => {
    const onChunk = jest.fn();
    const read = store.read(key, { start, end: start + 10 }, never, onChunk);
    await expect(read).rejects.toMatchObject({ kind: 'transient' });
    expect(onChunk).not.toHaveBeenCalled();
  });

  it('reports an absent object as missing, without quoting its key', async () => {
    const fresh = await open(settings());
    const error = await readAll(fresh, `${root}/absent`, 0, 1).catch((caught) => caught);
    fresh.close();
    expect(error).toMatchObject({ name: 'StoreError', kind: 'missing' });
    expect(error.message).not.toContain(root);
  });

  it('stops at an abort in mid-body, and goes on working', async () => {
    for (let round = 0; round < 10; round++) {
      const controller = new AbortController();
      const reason = new Error('lost the race');
      const onChunk = jest.fn(() => controller.abort(reason));
      await expect(store.read(key, { start: 0, end: data.length }, controller.signal, onChunk)).rejects.toBe(
        reason,
      );
      expect(await readAll(store, key, 7, 9)).toEqual(data.subarray(7, 9));
      expect(onChunk).toHaveBeenCalledTimes(1);
    }
  });

  it('does nothing once its signal has fired', async () => {
    const signal = AbortSignal.abort('too late');
    await expect(readAll(store, key, 0, 1, signal)).rejects.toBe('too late');
    await expect(store.write(`${root}/late`, [data], signal)).rejects.toBe('too late');
    await expect(store.delete(key, signal)).rejects.toBe('too late');
    await expect(store.probe(signal)).rejects.toBe('too late');
    expect(await readAll(store, key, 0, 4)).toEqual(data.subarray(0, 4));
  });

  it.each(['a b+c', 'é/日本', 'what?x=1&y#z', '100%25', "it's (*)!"])(
    'treats the key %s as text',
    async (name) => {
      const odd = `odd-${root}/${name}`;
      await store.write(odd, [Buffer.from('abc')], never);
      expect(String(await readAll(store, odd, 1, 3))).toBe('bc');
      await store.delete(odd, never);
      await expect(readAll(store, odd, 0, 1)).rejects.toMatchObject({ kind: 'missing' });
    },
  );

  it('replaces an object that is written again, as a retried upload does', async () => {
    await store.write(`again-${root}`, [Buffer.from('one')], never);
    await store.write(`again-${root}`, [Buffer.from('two')], never);
    expect(String(await readAll(store, `again-${root}`, 0, 3))).toBe('two');
  });

  it('deletes an object, and then deletes it again without complaint', async () => {
    await store.write(`gone-${root}`, [Buffer.from('x')], never);
    await store.delete(`gone-${root}`, never);
    await store.delete(`gone-${root}`, never);
    await expect(readAll(store, `gone-${root}`, 0, 1)).rejects.toMatchObject({ kind: 'missing' });
  });

  it('creates an object only where there is none, and lets one of several win', async () => {
    const marker = `marker-${root}/a`;
    const created = await Promise.all(
      ['0', '1', '2'].map((text) => store.create(marker, [Buffer.from(text)], never)),
    );
    expect(created.filter(Boolean)).toHaveLength(1);
    expect(await store.create(marker, [Buffer.from('late')], never)).toBe(false);
    expect(String(await store.readWhole(marker, 1, never))).toBe(String(created.indexOf(true)));
  });

  it('says that a key is taken however large the refused object, and goes on working', async () => {
    const large = Buffer.alloc(16 * 2 ** 20);
    for (const part of [large, Buffer.from('small'), large]) {
      expect(await store.create(key, [part], never)).toBe(false);
      expect(await readAll(store, key, 0, 4)).toEqual(data.subarray(0, 4));
    }
  });

  it('reads an object whole, unless it is absent or larger than expected', async () => {
    expect((await store.readWhole(key, data.length, never)).equals(data)).toBe(true);
    await store.write(`empty-${root}`, [], never);
    expect(await store.readWhole(`empty-${root}`, 10, never)).toHaveLength(0);
    await expect(store.readWhole(key, data.length - 1, never)).rejects.toMatchObject({ kind: 'denied' });
    await expect(store.readWhole(`${root}/absent`, 10, never)).rejects.toMatchObject({ kind: 'missing' });
  });

  describe('a listing', () => {
    const prefix = `listed-${root}/`;
    const names = ['007', 'a b+c&<d>%41', 'b-1', 'b/1', 'b/2/x', 'b0', 'é'];
    const flat = (some) => some.filter((name) => !name.includes('/'));
    async function namesOf(query) {
      const found = [];
      for await (const { key } of listObjects(store, { prefix, ...query }, () => never)) {
        found.push(key.slice(prefix.length));
      }
      return found;
    }
    beforeAll(() =>
      Promise.all(names.map((name, size) => store.write(prefix + name, [Buffer.alloc(size)], never))),
    );

    it('gives every key, with its size and time', async () => {
      const { objects, nextPage } = await store.list({ prefix }, never);
      expect(objects.toSorted((a, b) => a.size - b.size)).toMatchObject(
        names.map((name, size) => ({ key: prefix + name, size })),
      );
      expect(Math.abs(objects[0].modifiedAtMs - Date.now())).toBeLessThan(600_000);
      expect(nextPage).toBeUndefined();
    });

    it('comes in pages', async () => {
      expect((await store.list({ prefix, maxKeys: 2 }, never)).objects).toHaveLength(2);
      expect((await namesOf({ maxKeys: 2 })).sort()).toEqual(names);
    });

    it('keeps the names of one directory in order', async () => {
      expect(flat(await namesOf({ maxKeys: 2 }))).toEqual(flat(names));
    });

    it('starts after a key, whether or not that exists', async () => {
      expect(flat(await namesOf({ startAfter: `${prefix}b-1`, maxKeys: 1 }))).toEqual(['b0', 'é']);
      expect(flat(await namesOf({ startAfter: `${prefix}b.` }))).toEqual(['b0', 'é']);
    });

    it('takes a prefix that ends within a name, or that nothing has', async () => {
      expect((await namesOf({ prefix: `${prefix}b` })).sort()).toEqual(names.slice(2, 6));
      expect(await namesOf({ prefix: `${prefix}none/` })).toEqual([]);
    });
  });

  it('passes its probe', () => expect(store.probe(never)).resolves.toBeUndefined());

  it('shares its objects and identity with a second instance, but not its connections', async () => {
    const other = await open(settings());
    expect(other.identity).toBe(store.identity);
    expect(await readAll(other, key, 0, 4)).toEqual(data.subarray(0, 4));
    const read = readAll(store, key, 0, data.length);
    other.close();
    expect(await read).toHaveLength(data.length);
  });
}
