import type { ProduceSettings } from '@hedgerow/config';
import type { UploadedObject } from '@hedgerow/control-plane';
import { totalBytes } from '@hedgerow/protocol';
import { sleep, withDeadline } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';
import type { WriterDependencies } from './dependencies.js';

export type UploadSettings = Pick<
  ProduceSettings,
  'maxUploadAttempts' | 'uploadBackoffMs' | 'uploadConcurrency'
>;

const UPLOAD_BASE_TIMEOUT_MS = 10_000;
/** Later objects wait behind a stalled one, so the first attempt must make 4 MiB/s; the last, 256 KiB/s. */
const UPLOAD_BYTES_PER_MS = { first: 4096, slowest: 256 };
const MAX_BACKOFF_MS = 5000;

/** Uploads objects side by side, and commits them one at a time in the order that they were submitted. */
export class ObjectPipeline {
  readonly #waiting: (() => void)[] = [];
  readonly #failedOnce = new WeakSet<readonly Buffer[]>();
  #uploading = 0;
  #lastCommit: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly settings: UploadSettings,
    private readonly dependencies: Pick<WriterDependencies, 'store' | 'clock'>,
    /** Gives a fresh key, which the index has noted so that the janitor can find it. */
    private readonly claimKey: () => Promise<string>,
  ) {}

  /** `commit` runs only once the object is durable. If either fails, the janitor removes the object. */
  submit<T>(parts: readonly Buffer[], commit: (object: UploadedObject) => Promise<T>): Promise<T> {
    const uploaded = this.#inSlot(() => this.#upload(parts));
    uploaded.catch(() => {}); // Reported in its turn, below.
    const committed = this.#lastCommit.then(() => uploaded).then(commit);
    this.#lastCommit = committed.catch(() => {});
    return committed;
  }

  /** Whether the memory of a committed object may be freed. An upload that was given up on may still be reading it. */
  isDoneWith(parts: readonly Buffer[]): boolean {
    return !this.#failedOnce.has(parts);
  }

  /** Resolves once everything submitted so far has been committed or has failed. */
  async drained(): Promise<void> {
    await this.#lastCommit;
  }

  async #inSlot<T>(work: () => Promise<T>): Promise<T> {
    if (this.#uploading < this.settings.uploadConcurrency) this.#uploading++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#uploading--;
    }
  }

  async #upload(parts: readonly Buffer[]): Promise<UploadedObject> {
    const { store, clock } = this.dependencies;
    const key = await this.claimKey();
    const size = totalBytes(parts);
    for (let attempt = 1; ; attempt++) {
      const { first, slowest } = UPLOAD_BYTES_PER_MS;
      const isLast = attempt >= this.settings.maxUploadAttempts;
      const timeoutMs =
        UPLOAD_BASE_TIMEOUT_MS +
        Math.ceil(size / (isLast ? slowest : Math.max(slowest, first / 4 ** (attempt - 1))));
      try {
        // Every attempt writes the same bytes, so one that lands late does no harm.
        await withDeadline(clock, timeoutMs, 'An upload', (signal) => store.write(key, parts, signal));
        return { key, size };
      } catch (error) {
        this.#failedOnce.add(parts);
        const hopeless = error instanceof StoreError && error.kind === 'denied';
        if (hopeless || isLast) throw error;
        const { uploadBackoffMs } = this.settings;
        await sleep(
          clock,
          Math.max(uploadBackoffMs, Math.min(uploadBackoffMs * 2 ** (attempt - 1), MAX_BACKOFF_MS)),
        );
      }
    }
  }
}
