import type { ClientTls } from '@hedgerow/config';
import { archiveInstruments, createInstruments, type Telemetry } from '@hedgerow/metrics';
import { reasonOf, sleep } from '@hedgerow/runtime';
import { Bucket } from '../bucket/bucket.js';
import { openJournal, requireNoOtherArchive } from '../bucket/open-journal.js';
import { outlastStore } from '../bucket/outlast.js';
import { lastWitnessed, requireReached } from '../bucket/witness.js';
import type { WriterDependencies } from '../dependencies.js';
import { Janitor } from '../janitor.js';
import { Upkeep } from '../upkeep/upkeep.js';
import { type ArchiverAccess, archiverAccess } from './broker-session.js';
import { Cluster } from './cluster.js';
import type { ArchiveContext, ArchiverSettings } from './context.js';
import { Followers } from './followers.js';
import { ObjectBuffer } from './object-buffer.js';
import { observeProgress, progressOf, type TopicProgress } from './progress.js';
import { ProgressGroup } from './progress-group.js';
import { Refresher } from './refresher.js';
import { Reporter } from './reporter.js';
import { Roster } from './roster.js';

const MIN_REFRESH_GAP_MS = 200;

/** Starts and stops the parts that copy topics into the store and look after what is there. */
export class Archiver {
  readonly #access: ArchiverAccess;
  readonly #roster: Roster;
  readonly #stopping = new AbortController();
  /** Each has its own connections, so that a broker that hangs in a report does not hold up a refresh. */
  readonly #clusters: Readonly<Record<'refresh' | 'report', Cluster>>;
  #refreshRequest = new AbortController();
  #finish = async (): Promise<void> => {};

  constructor(
    private readonly settings: ArchiverSettings,
    private readonly dependencies: WriterDependencies & Readonly<{ telemetry: Telemetry }>,
  ) {
    const { broker } = settings.archive;
    if (!broker) throw new Error('The archiver has no broker to connect to');
    this.#access = archiverAccess(broker, dependencies.clock);
    this.#roster = new Roster(dependencies.clock);
    this.#clusters = { refresh: new Cluster(this.#access), report: new Cluster(this.#access) };
  }

  /** Rejects, and leaves nothing running, if the broker or the index can't be used now, or the store refuses. Later failures are retried. */
  async start(): Promise<void> {
    try {
      await this.#start();
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** For connections from now on. */
  useTls(tls: ClientTls | null): void {
    this.#access.dialer.reconfigure({ tls });
  }

  /** Stores what has been fetched. An archiver cannot be started again. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#refreshRequest.abort();
    for (const cluster of Object.values(this.#clusters)) cluster.close();
    await this.#finish();
  }

  progress(): TopicProgress[] {
    return progressOf(this.#roster, this.dependencies.clock.epochMs());
  }

  async #start(): Promise<void> {
    const { dependencies, settings } = this;
    const { archive } = settings;
    const { signal } = this.#stopping;
    const roster = this.#roster;
    const group = new ProgressGroup(archive.groupId, this.#clusters.report, dependencies.clock);
    const journal = await outlastStore(dependencies, signal, async () => {
      await this.#refuseFreshStart(group);
      const opened = await openJournal(dependencies);
      // Otherwise it would reuse the numbers of lost entries, and delete their objects as orphans.
      await requireReached(opened, await lastWitnessed(opened.bucket, opened.root, signal));
      return opened;
    });
    const context: ArchiveContext = {
      ...dependencies,
      journal,
      instruments: createInstruments(dependencies.telemetry.meter, archiveInstruments),
      gaps: archive.gaps,
      requestRefresh: () => this.#refreshRequest.abort(),
    };
    const refresher = new Refresher(archive, this.#clusters.refresh, roster, context);
    await outlastStore(dependencies, signal, () => refresher.refresh());
    signal.throwIfAborted();

    observeProgress(context.instruments, () => this.progress());
    const { flushBytes, flushMs } = archive;
    const buffer = new ObjectBuffer({ ...settings.produce, flushBytes, flushMs }, context);
    const followers = new Followers(this.#access, buffer, context);
    const assign = (): void => followers.assign(roster.brokers, roster.cursors('following'));
    const janitor = new Janitor(settings.janitor, dependencies);
    assign();
    janitor.start();
    const tasks = [
      this.#keepRefreshing(async () => {
        await refresher.refresh();
        signal.throwIfAborted();
        assign();
        await refresher.removeDeletedTopics();
      }),
      new Reporter(roster, this.#clusters.report, group, context).run(archive.refreshIntervalMs, signal),
      new Upkeep(settings, context).run(() => roster.clusterId, signal),
    ];
    this.#finish = async () => {
      await Promise.all([...tasks, followers.stop(), janitor.stop()]);
      await buffer.drain();
    };
  }

  /** An empty index is a new archive only if neither the store nor the cluster has seen one. */
  async #refuseFreshStart(group: ProgressGroup): Promise<void> {
    const { index, logger, objectKeyPrefix } = this.dependencies;
    const { binding, archives } = await index.archives.snapshot();
    if (binding.state !== 'unbound' || archives.length > 0) return;
    await requireNoOtherArchive(new Bucket(this.dependencies), objectKeyPrefix, index.id);
    if (await group.requireNoOtherArchive(index.id)) return;
    logger.warn(
      { group: this.settings.archive.groupId },
      'Starting a new archive. The archiver may not read its Kafka group, so it cannot tell whether one exists elsewhere',
    );
  }

  async #keepRefreshing(refresh: () => Promise<void>): Promise<void> {
    const { clock, logger } = this.dependencies;
    const { signal } = this.#stopping;
    let lastFailure: string | null = null;
    while (!signal.aborted) {
      try {
        await sleep(clock, MIN_REFRESH_GAP_MS, signal);
        const restMs = this.settings.archive.refreshIntervalMs - MIN_REFRESH_GAP_MS;
        await sleep(clock, restMs, this.#refreshRequest.signal).catch(() => signal.throwIfAborted());
        this.#refreshRequest = new AbortController();
        await refresh();
        lastFailure = null;
      } catch (error) {
        const reason = reasonOf(error);
        if (!signal.aborted && reason !== lastFailure)
          logger.warn({ reason }, 'Could not look for topics and leaders');
        lastFailure = reason;
      }
    }
  }
}
