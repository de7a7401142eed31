import { randomUUID } from 'node:crypto';
import { reasonOf, sleep } from '@hedgerow/runtime';
import type { ArchiveContext, ArchiverSettings } from '../archive/context.js';
import { type Checkpoint, newestCheckpoint, pruneHistory, writeCheckpoint } from '../bucket/checkpoint.js';
import { Merger } from './merger.js';
import { abandonOrphans, findStrays } from './orphans.js';
import { enforceRetention } from './retention.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
const MIN_MERGE_INTERVAL_MS = 250;
const LEASE_MS = 15_000;
const MIN_ENTRIES_PER_CHECKPOINT = 5000;
/** A large archive gets checkpoints less often, so that their cost stays in proportion to the entries they replace. */
const CHECKPOINT_ROWS_PER_ENTRY = 50;

/** `run` resolves with true when it should run again at once. */
type Chore = Readonly<{ failure: string; intervalMs: number; run: () => Promise<unknown> }>;

/** Looks after what is stored. Chores take turns, so a merge never undoes the work of a checkpoint. */
export class Upkeep {
  readonly #owner = randomUUID();
  readonly #merger: Merger;
  #checkpoint: Pick<Checkpoint, 'position' | 'rowCount'> | null = null;

  constructor(
    private readonly settings: ArchiverSettings,
    private readonly context: ArchiveContext,
  ) {
    this.#merger = new Merger({ ...settings.produce, mergeAfterMs: settings.archive.mergeAfterMs }, context);
  }

  async run(clusterId: () => string, signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.context;
    const dueAt = new Map(this.#chores(clusterId, signal).map((chore) => [chore, clock.now()]));
    while (!signal.aborted) {
      for (const [chore, at] of dueAt) {
        if (at > clock.now() || signal.aborted) continue;
        const again = await chore.run().catch((error: unknown) => {
          if (!signal.aborted) logger.warn({ reason: reasonOf(error) }, chore.failure);
        });
        dueAt.set(chore, clock.now() + (again === true ? 0 : chore.intervalMs));
      }
      await sleep(clock, Math.min(...dueAt.values()) - clock.now(), signal).catch(() => {});
    }
  }

  #chores(clusterId: () => string, signal: AbortSignal): Chore[] {
    const { journal, clock } = this.context;
    const { archive, janitor } = this.settings;
    const { retentionMs: maxAgeMs, retentionBytes: maxBytes, includesTopic, mergeAfterMs } = archive;
    return [
      {
        failure: 'Could not enforce retention',
        intervalMs: janitor.retentionIntervalMs,
        run: () => enforceRetention(journal, { maxAgeMs, maxBytes, includesTopic, clusterId: clusterId() }),
      },
      {
        failure: 'Could not merge objects',
        intervalMs: Math.min(MINUTE_MS, Math.max(MIN_MERGE_INTERVAL_MS, mergeAfterMs / 4)),
        run: () => this.#alone(() => this.#merger.mergeSome(signal)),
      },
      {
        failure: 'Could not write a checkpoint',
        intervalMs: MINUTE_MS,
        run: () => this.#alone(() => this.#checkpointIfDue(signal)),
      },
      {
        failure: 'Could not prune the journal',
        intervalMs: HOUR_MS,
        run: () => pruneHistory(journal.bucket, journal.root, clock.epochMs(), signal),
      },
      {
        failure: 'Could not look for stray objects',
        intervalMs: 24 * HOUR_MS,
        run: () => findStrays(journal, signal),
      },
      {
        failure: 'Could not give up old uploads',
        intervalMs: janitor.intervalMs,
        run: () => abandonOrphans(journal, clock.epochMs() - janitor.orphanAgeMs),
      },
    ];
  }

  /** Skips the work while another archiver is at it. Doing it twice would only be a waste. */
  async #alone(work: () => Promise<unknown>): Promise<unknown> {
    const { journal, clock } = this.context;
    const lease = (durationMs: number): Promise<boolean> => journal.index.lease(this.#owner, durationMs);
    if (!(await lease(LEASE_MS))) return false;
    const done = new AbortController();
    const renew = async (): Promise<void> => {
      for (;;) {
        await sleep(clock, LEASE_MS / 3, done.signal);
        await lease(LEASE_MS);
      }
    };
    const renewing = renew().catch(() => {});
    try {
      return await work();
    } finally {
      done.abort();
      await renewing;
      await lease(0);
    }
  }

  async #checkpointIfDue(signal: AbortSignal): Promise<void> {
    const { journal, clock } = this.context;
    const { index, bucket, root } = journal;
    const { position } = await journal.head();
    const isDue = (last: Pick<Checkpoint, 'position' | 'rowCount'> | null): boolean =>
      position - (last?.position ?? 0) >=
      Math.max(MIN_ENTRIES_PER_CHECKPOINT, (last?.rowCount ?? 0) / CHECKPOINT_ROWS_PER_ENTRY);
    if (!isDue(this.#checkpoint)) return;
    const newest = await newestCheckpoint(bucket, root);
    const written = isDue(newest)
      ? await writeCheckpoint(index, bucket, { root, atMs: clock.epochMs(), signal })
      : null;
    const last = written ?? newest;
    this.#checkpoint = { position: last.position, rowCount: last.rowCount };
  }
}
