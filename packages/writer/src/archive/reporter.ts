import { reasonOf, repeat } from '@hedgerow/runtime';
import type { Cluster } from './cluster.js';
import type { ArchiveContext } from './context.js';
import type { Cursor } from './cursor.js';
import { idOf } from './edits.js';
import { measureLag } from './lag.js';
import type { ProgressGroup } from './progress-group.js';
import type { Roster } from './roster.js';

/** How often the index hears of a partition whose state has not changed. */
export const HEARTBEAT_MS = 60_000;

/** Tells the metrics, the Kafka group and the index how far the archiver is. Archiving never waits for it. */
export class Reporter {
  readonly #reported = new WeakMap<Cursor, Readonly<{ problem: string | null; at: number }>>();
  readonly #failures = new Map<string, string>();

  constructor(
    private readonly roster: Roster,
    private readonly cluster: Cluster,
    private readonly group: ProgressGroup,
    private readonly context: ArchiveContext,
  ) {}

  run(intervalMs: number, signal: AbortSignal): Promise<void> {
    const { roster, cluster, context } = this;
    const tasks = {
      'Could not note the partitions’ state in the index': () => this.#tellIndex(),
      'Could not commit the archive’s progress to its Kafka group': () =>
        this.group.commit(context.journal.archiveId, roster.cursors('following', 'withheld')),
      'Could not measure the lag': () => measureLag(cluster, roster, context.clock),
    };
    return repeat(context, { intervalMs, failure: 'Could not report progress', signal }, async () => {
      for (const [failure, task] of Object.entries(tasks)) {
        const reason = await task().then(() => '', reasonOf);
        if (signal.aborted) return;
        if (reason !== '' && reason !== this.#failures.get(failure)) context.logger.warn({ reason }, failure);
        this.#failures.set(failure, reason);
      }
    });
  }

  async #tellIndex(): Promise<void> {
    const at = this.context.clock.now();
    const due = this.roster.topics.flatMap(({ verdict, cursors }) =>
      cursors.flatMap((cursor) => {
        const problem = verdict.state === 'following' ? cursor.problem : verdict.reason;
        const last = this.#reported.get(cursor);
        const isCurrent = last?.problem === problem && at - last.at < HEARTBEAT_MS;
        return isCurrent || cursor.stored === null ? [] : [{ ...idOf(cursor.id), problem, cursor }];
      }),
    );
    if (due.length > 0) await this.context.journal.index.report(due);
    for (const { cursor, problem } of due) this.#reported.set(cursor, { problem, at });
  }
}
