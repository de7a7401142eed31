import type { JanitorSettings } from '@hedgerow/config';
import { repeat, withDeadline } from '@hedgerow/runtime';
import type { WriterDependencies } from './dependencies.js';

const FILES_PER_STEP = 16;
const DELETE_TIMEOUT_MS = 10_000;

/**
 * Deletes objects that have lost their last row, and uploads that were never committed.
 *
 * Every key is claimed in the index before its upload, and a claim is withdrawn before its object is deleted, so a late
 * commit fails instead of losing its object. An archive's objects are given up only by its journal, and for good, so
 * even a stale index lists none that the archive needs.
 */
export class Janitor {
  readonly #stopping = new AbortController();
  #running: Promise<void> | null = null;

  constructor(
    private readonly settings: JanitorSettings,
    private readonly dependencies: Pick<WriterDependencies, 'index' | 'store' | 'clock' | 'logger'>,
  ) {}

  start(): void {
    const { signal } = this.#stopping;
    const schedule = {
      intervalMs: this.settings.intervalMs,
      failure: 'Could not remove unused objects',
      signal,
    };
    this.#running ??= repeat(this.dependencies, schedule, () => this.runOnce());
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  /** Resolves with the number of objects deleted. It goes on past a failure, and then rejects with it. */
  async runOnce(): Promise<number> {
    const { index } = this.dependencies;
    const { graceMs, orphanAgeMs, maxFilesPerCycle } = this.settings;
    await index.sweep(orphanAgeMs);
    const binding = await index.archives.binding();
    const owners = [index.id, ...(binding.state === 'bound' ? [binding.head.archiveId] : [])];
    let deleted = 0;
    let failure: PromiseRejectedResult | undefined;
    while (deleted < maxFilesPerCycle && !this.#stopping.signal.aborted) {
      const keys = await index.listDeletableFiles(
        graceMs,
        Math.min(FILES_PER_STEP, maxFilesPerCycle - deleted),
      );
      if (keys.length === 0) break;
      const results = await Promise.allSettled(keys.map((key) => this.#delete(key, owners)));
      const gone = keys.filter((_, position) => results[position]?.status === 'fulfilled');
      await index.forgetFiles(gone);
      // To the back of the queue, or one object under a hold would keep all others waiting.
      await index.postponeFiles(keys.filter((key) => !gone.includes(key)));
      failure ??= results.find((result) => result.status === 'rejected');
      deleted += gone.length;
      if (gone.length === 0) break;
    }
    if (failure) throw failure.reason;
    return deleted;
  }

  async #delete(key: string, owners: readonly string[]): Promise<void> {
    const { store, clock } = this.dependencies;
    // Objects that were loaded into the index under other keys belong to whoever stored them.
    if (!key.split('/').some((name) => owners.includes(name))) return;
    await withDeadline(clock, DELETE_TIMEOUT_MS, 'A delete', (signal) => store.delete(key, signal));
  }
}
