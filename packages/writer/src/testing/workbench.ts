import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openOwnIndex, type PartitionId } from '@hedgerow/control-plane';
import { type Clock, MemoryBudget, silentLogger } from '@hedgerow/runtime';
import { type ObjectStore, StoreError } from '@hedgerow/storage';

/** Objects in a map. `beforeWrite` and `beforeDelete` may stall or throw. */
export class MapStore implements ObjectStore {
  readonly identity = 'map';
  readonly objects = new Map<string, Buffer>();
  beforeWrite: (key: string) => unknown = () => {};
  beforeDelete: (key: string) => unknown = () => {};

  async write(key, parts) {
    await this.beforeWrite(key);
    this.objects.set(key, Buffer.concat(parts));
  }

  async read(key, { start, end }, _signal, onChunk) {
    const bytes = this.objects.get(key);
    if (!bytes) throw new StoreError('missing', 'No such object');
    onChunk(bytes.subarray(start, end));
  }

  async delete(key) {
    await this.beforeDelete(key);
    this.objects.delete(key);
  }

  async create(key, parts) {
    await this.beforeWrite(key);
    if (this.objects.has(key)) return false;
    this.objects.set(key, Buffer.concat(parts));
    return true;
  }

  async readWhole(key) {
    const bytes = this.objects.get(key);
    if (!bytes) throw new StoreError('missing', 'No such object');
    return bytes;
  }

  async list({ prefix, startAfter = '' }) {
    const keys = [...this.objects.keys()].filter((key) => key.startsWith(prefix) && key > startAfter).sort();
    return { objects: keys.map((key) => ({ key, size: this.objects.get(key)?.length, modifiedAtMs: 0 })) };
  }

  close() {}
}

/** A writer's dependencies, on a SQLite index of their own. */
export async function openWorkbench(clock: Clock, { store = new MapStore(), logger = silentLogger } = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'hedgerow-writer-'));
  const index = await openOwnIndex({ kind: 'sqlite', path: join(directory, 'index.db') }, { clock, logger });
  return {
    index,
    store,
    clock,
    logger,
    budget: new MemoryBudget(64 << 20),
    objectKeyPrefix: 'data',
    /** Every row of the partition, with its bytes. */
    async rowsOf(partition: PartitionId) {
      const [{ rows }] = await index.findBatches([
        { ...partition, offset: 0n, maxBytes: Infinity, maxRows: Infinity },
      ]);
      return rows.map((row) => ({
        ...row,
        bytes: store.objects
          .get(row.objectKey)
          ?.subarray(row.byteOffset, row.byteOffset + row.byteSize) as Buffer,
      }));
    },
    /** Changes the tables behind the index's back. */
    tamper: (sql: string) => index.archives.database.transaction((transaction) => transaction.query(sql)),
    async close() {
      await index.close();
      rmSync(directory, { recursive: true });
    },
  };
}

export type Workbench = Awaited<ReturnType<typeof openWorkbench>>;
