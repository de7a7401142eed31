import { randomUUID } from 'node:crypto';
import {
  type FileHandle,
  link,
  mkdir,
  open,
  opendir,
  readdir,
  realpath,
  rename,
  rm,
  stat,
  unlink,
} from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { Clock } from '@hedgerow/runtime';
import { compareKeys, pageSize } from './listing.js';
import {
  type ByteRange,
  type ListPage,
  type ListQuery,
  type ObjectStore,
  StoreError,
} from './object-store.js';
import { codeOf, storeCall, tooLarge } from './store-call.js';

const READ_CHUNK_BYTES = 1024 * 1024;
const MAX_SPARE_CHUNKS = 8;
/** Writes land here first. It is inside the root because a rename is atomic only within a file system. */
const STAGING = '.staging';
/** Older than any write that another process could still be making. */
const ABANDONED_AFTER_MS = 60 * 60 * 1000;
const ABSENT = new Set(['ENOENT', 'ENOTDIR']);
const LASTING = new Set([...ABSENT, 'EACCES', 'EPERM', 'EROFS', 'EISDIR', 'EEXIST', 'ENAMETOOLONG', 'ELOOP']);

export async function openDirectoryStore(
  directory: string,
  clock: Clock,
  readOnly = false,
): Promise<ObjectStore> {
  try {
    if (!readOnly) await makeDirectoryDurably(resolve(directory));
    const root = await realpath(directory);
    // Only tidying: a reader may have the directory read-only.
    if (!readOnly) await removeAbandonedWrites(join(root, STAGING), clock).catch(() => {});
    return new DirectoryStore(root);
  } catch (error) {
    throw explainFileError(directory, error);
  }
}

class DirectoryStore implements ObjectStore {
  readonly identity: string;
  readonly #root: string;
  readonly #spareChunks: Buffer[] = [];
  readonly #explain = (error: unknown): StoreError => explainFileError(this.#root, error);

  constructor(root: string) {
    this.#root = root;
    this.identity = `file://${hostname()}${root}`;
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const file = await this.#open(key);
      const chunk = this.#spareChunks.pop() ?? Buffer.allocUnsafeSlow(READ_CHUNK_BYTES);
      try {
        const { size } = await file.stat();
        for (let position = range.start; position < range.end;) {
          const wanted = Math.min(chunk.length, range.end - position);
          const { bytesRead } = await file.read(chunk, 0, wanted, position);
          signal.throwIfAborted();
          if (size < range.end || bytesRead === 0) {
            throw new StoreError('transient', `The object has ${size} bytes, but ${range.end} were expected`);
          }
          onChunk(chunk.subarray(0, bytesRead));
          position += bytesRead;
        }
      } finally {
        if (this.#spareChunks.length < MAX_SPARE_CHUNKS) this.#spareChunks.push(chunk);
        await file.close();
      }
    });
  }

  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
    return storeCall(signal, this.#explain, async () => {
      const file = await this.#open(key);
      try {
        if ((await file.stat()).size > maxBytes) throw tooLarge(maxBytes);
        return await file.readFile();
      } finally {
        await file.close();
      }
    });
  }

  write(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<void> {
    return this.#stageAnd(rename, key, parts, signal);
  }

  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean> {
    return this.#stageAnd(linkUnlessTaken, key, parts, signal);
  }

  list(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    return storeCall(signal, this.#explain, async () => {
      const keys: string[] = [];
      let nextPage: string | undefined;
      for await (const key of this.#keysIn('', query.prefix, query.page ?? query.startAfter ?? '')) {
        signal.throwIfAborted();
        if (keys.length === pageSize(query)) {
          nextPage = keys.at(-1);
          break;
        }
        keys.push(key);
      }
      const found = await Promise.all(
        keys.map(async (key) => {
          const stats = await this.#unlessAbsent(stat(join(this.#root, key)));
          return stats ? [{ key, size: stats.size, modifiedAtMs: Math.floor(stats.mtimeMs) }] : [];
        }),
      );
      return { objects: found.flat(), nextPage };
    });
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      await this.#unlessAbsent(unlink(this.#pathOf(key)));
    });
  }

  async probe(signal: AbortSignal): Promise<void> {
    await storeCall(signal, this.#explain, async () => (await opendir(this.#root)).close());
  }

  async warmUp(): Promise<void> {}

  close(): void {
    this.#spareChunks.length = 0;
  }

  async #open(key: string): Promise<FileHandle> {
    const file = await this.#unlessAbsent(open(this.#pathOf(key), 'r'));
    if (!file) throw new StoreError('missing', `No such object in ${this.#root}`);
    return file;
  }

  #stageAnd<Outcome>(
    publish: (staged: string, path: string) => Promise<Outcome>,
    key: string,
    parts: readonly Uint8Array[],
    signal: AbortSignal,
  ): Promise<Outcome> {
    return storeCall(signal, this.#explain, async () => {
      const path = this.#pathOf(key);
      const staged = join(this.#root, STAGING, randomUUID());
      await stat(this.#root); // A lost mount must not be replaced by an empty directory.
      await mkdir(dirname(staged), { recursive: true });
      try {
        await writeDurably(staged, parts);
        signal.throwIfAborted();
        await mkdir(dirname(path), { recursive: true });
        const outcome = await publish(staged, path);
        // All the way up, since a concurrent write may have made a parent and not yet synced it.
        await syncUpTo(this.#root, dirname(path));
        return outcome;
      } finally {
        await rm(staged, { force: true });
      }
    });
  }

  /** In order, entering only the directories that can hold such keys. `directory` is empty or ends in `/`. */
  async *#keysIn(directory: string, prefix: string, after: string): AsyncGenerator<string> {
    const entries = await this.#unlessAbsent(readdir(join(this.#root, directory), { withFileTypes: true }));
    const names = (entries ?? [])
      .map((entry) => directory + entry.name + (entry.isDirectory() ? '/' : ''))
      .filter((name) => name !== `${STAGING}/`)
      .filter((name) => name.startsWith(prefix) || (name.endsWith('/') && prefix.startsWith(name)))
      .filter((name) => compareKeys(name, after) > 0 || (name.endsWith('/') && after.startsWith(name)));
    for (const name of names.sort(compareKeys)) {
      if (name.endsWith('/')) yield* this.#keysIn(name, prefix, after);
      else yield name;
    }
  }

  /** Resolves with `null` when the file is not there. A root that is not there is still an error. */
  async #unlessAbsent<T>(operation: Promise<T>): Promise<T | null> {
    try {
      return await operation;
    } catch (error) {
      if (!ABSENT.has(codeOf(error))) throw error;
      await stat(this.#root);
      return null;
    }
  }

  #pathOf(key: string): string {
    const names = key.split('/');
    if (names[0] === STAGING || names.some((name) => /^\.{0,2}$|[\\\0]/.test(name))) {
      throw new StoreError('denied', `The object's key does not name a file inside ${this.#root}`);
    }
    return join(this.#root, key);
  }
}

function explainFileError(root: string, error: unknown): StoreError {
  const code = codeOf(error);
  if (code === 'ENOSPC') return new StoreError('transient', `The disk that holds ${root} is full`);
  return LASTING.has(code)
    ? new StoreError('denied', `Can't use the directory ${root} (${code}): check reader.data.dir`)
    : new StoreError('transient', `A file operation in ${root} failed (${code})`);
}

async function writeDurably(path: string, parts: readonly Uint8Array[]): Promise<void> {
  const file = await open(path, 'wx');
  try {
    const { bytesWritten } = await file.writev(parts as Uint8Array[]);
    // A disk that fills up midway gives a short count and no error.
    if (bytesWritten < parts.reduce((sum, part) => sum + part.length, 0)) {
      throw new StoreError('transient', `The disk that holds ${dirname(path)} is full`);
    }
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Unlike a rename, a link never replaces a file. */
async function linkUnlessTaken(staged: string, path: string): Promise<boolean> {
  try {
    await link(staged, path);
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  }
}

async function makeDirectoryDurably(path: string): Promise<void> {
  const firstMade = await mkdir(path, { recursive: true });
  if (firstMade) await syncUpTo(dirname(firstMade), path);
}

/** A new name survives a power cut only once the directory that holds it is synced. */
async function syncUpTo(top: string, directory: string): Promise<void> {
  if (process.platform === 'win32') return; // It can't sync a directory, and NTFS journals the names.
  const handle = await open(directory, 'r');
  await handle.sync().finally(() => handle.close());
  if (directory.length > top.length) await syncUpTo(top, dirname(directory));
}

async function removeAbandonedWrites(staging: string, clock: Clock): Promise<void> {
  for (const name of await readdir(staging)) {
    const path = join(staging, name);
    if (clock.epochMs() - (await stat(path)).mtimeMs > ABANDONED_AFTER_MS) await rm(path, { force: true });
  }
}
