import { type ArchiveSettings, type ClientTls, type JanitorSettings, TOPIC_NAME } from '@hedgerow/config';
import { type Archive, partitionKey } from '@hedgerow/control-plane';
import { archiveInstruments, createInstruments, type Telemetry } from '@hedgerow/metrics';
import { reasonOf, repeat, sleep } from '@hedgerow/runtime';
import type { WriterDependencies } from '../dependencies.js';
import { Janitor } from '../janitor.js';
import type { UploadSettings } from '../object-pipeline.js';
import type { BrokerAccess } from './broker-session.js';
import { Cluster, type ClusterView, type Compaction } from './cluster.js';
import { Cursor } from './cursor.js';
import { DeletedTopics } from './deleted-topics.js';
import { Follower } from './follower.js';
import { type ArchiveContext, ObjectBuffer } from './object-buffer.js';
import { observeProgress, progressOf, type RefusedTopic, type TopicProgress } from './progress.js';

/** A `Config` has this shape. */
export type ArchiverSettings = Readonly<{
  archive: Omit<ArchiveSettings, 'http'>;
  produce: UploadSettings;
  janitor: JanitorSettings;
}>;

type Topic = ClusterView['topics'][number] & Readonly<{ name: string }>;

const COMPACTED = 'The topic is compacted (cleanup.policy), and an archive would bring its deleted keys back';
const NOT_FOUND = 'The broker has no such topic, or the archiver may not describe it';
const MIN_REFRESH_GAP_MS = 200;

function refusalOf(compaction: Compaction = { error: 'no answer' }): string | null {
  if (typeof compaction === 'boolean') return compaction ? COMPACTED : null;
  return `Cannot tell whether the topic is compacted (${compaction.error}); the archiver needs DESCRIBE_CONFIGS on it`;
}

/** Copies topics into the store. It also enforces the archive's retention, and runs a janitor. */
export class Archiver {
  readonly #settings: ArchiverSettings;
  readonly #context: ArchiveContext;
  readonly #access: BrokerAccess;
  readonly #cluster: Cluster;
  readonly #deletedTopics: DeletedTopics;
  readonly #buffer: ObjectBuffer;
  readonly #janitor: Janitor;
  readonly #stopping = new AbortController();
  readonly #followers = new Map<number, Follower>();
  #clusterId = '';
  #tasks: Promise<void>[] = [];
  #cursors = new Map<string, Cursor>();
  #refused = new Map<string, RefusedTopic>();
  #archives: readonly Archive[] = [];
  #refreshRequest = new AbortController();

  constructor(
    settings: ArchiverSettings,
    dependencies: WriterDependencies & Readonly<{ telemetry: Telemetry }>,
  ) {
    const { broker, flushBytes, flushMs, deletedTopicGraceMs } = settings.archive;
    if (!broker) throw new Error('The archiver has no broker to connect to');
    const instruments = createInstruments(dependencies.telemetry.meter, archiveInstruments);
    this.#settings = settings;
    this.#context = { ...dependencies, instruments, requestRefresh: () => this.#refreshRequest.abort() };
    this.#access = { broker, clock: dependencies.clock };
    this.#cluster = new Cluster(this.#access);
    this.#deletedTopics = new DeletedTopics(deletedTopicGraceMs, this.#cluster, dependencies);
    this.#buffer = new ObjectBuffer({ ...settings.produce, flushBytes, flushMs }, this.#context);
    this.#janitor = new Janitor(settings.janitor, dependencies);
    observeProgress(instruments, () => this.progress());
  }

  /** Rejects, and leaves nothing running, if the broker or the index can't be used now. Later failures are retried. */
  async start(): Promise<void> {
    try {
      await this.#refresh();
    } catch (error) {
      await this.stop();
      throw error;
    }
    const { signal } = this.#stopping;
    const { archive, janitor } = this.#settings;
    const { retentionMs: maxAgeMs, retentionBytes: maxBytes, includesTopic } = archive;
    const retention = { maxAgeMs, maxBytes, includesTopic };
    const schedule = {
      intervalMs: janitor.retentionIntervalMs,
      failure: 'Could not enforce retention',
      signal,
    };
    this.#tasks = [
      this.#keepRefreshing(),
      repeat(this.#context, schedule, () =>
        this.#context.index.enforceRetention({ ...retention, clusterId: this.#clusterId }),
      ),
    ];
    this.#janitor.start();
  }

  /** For connections from now on. */
  useTls(tls: ClientTls | null): void {
    this.#access.broker = { ...this.#access.broker, tls };
  }

  /** Stores what has been fetched. An archiver cannot be started again. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#refreshRequest.abort();
    this.#cluster.close();
    const followers = [...this.#followers.values()];
    for (const follower of followers) follower.stop();
    await Promise.all([...this.#tasks, ...followers.map(({ done }) => done), this.#janitor.stop()]);
    await this.#buffer.drain();
  }

  /** Every selected topic, by name. */
  progress(): TopicProgress[] {
    return progressOf(this.#cursors.values(), this.#refused, this.#archives);
  }

  async #keepRefreshing(): Promise<void> {
    const { clock, logger } = this.#context;
    const { signal } = this.#stopping;
    let lastFailure: string | null = null;
    while (!signal.aborted) {
      try {
        await sleep(clock, MIN_REFRESH_GAP_MS, signal);
        const restMs = this.#settings.archive.refreshIntervalMs - MIN_REFRESH_GAP_MS;
        await sleep(clock, restMs, this.#refreshRequest.signal).catch(() => signal.throwIfAborted());
        this.#refreshRequest = new AbortController();
        await this.#deletedTopics.check(await this.#refresh(), this.#archives);
        lastFailure = null;
      } catch (error) {
        const reason = reasonOf(error);
        if (!signal.aborted && reason !== lastFailure)
          logger.warn({ reason }, 'Could not look for topics and leaders');
        lastFailure = reason;
      }
    }
  }

  async #refresh(): Promise<ClusterView> {
    const view = await this.#cluster.describe();
    this.#clusterId = view.clusterId ?? '';
    const selected = view.topics.filter(
      (topic): topic is Topic =>
        topic.name !== null && !topic.isInternal && this.#settings.archive.includesTopic(topic.name),
    );
    this.#archives = await this.#context.index.listArchives();
    // An archive is served whether or not its topic is still selected, so it matters if that becomes compacted.
    const archivedIds = new Set(this.#archives.map(({ topicId }) => topicId));
    const archived = view.topics.filter(
      (topic): topic is Topic => topic.name !== null && archivedIds.has(topic.topicId),
    );
    const compaction = await this.#cluster.compactionOf([
      ...new Set([...selected, ...archived].map(({ name }) => name)),
    ]);
    await this.#withhold(archived.filter(({ name }) => compaction.get(name) === true));
    this.#refuse(selected, compaction);
    const followed = selected.filter(({ name }) => !this.#refused.has(name));
    const marked = await this.#markFollowed(followed);
    this.#stopping.signal.throwIfAborted();
    this.#follow(view, followed, marked);
    return view;
  }

  /** Before a topic's first fetch, so that readers never give up on records that are in hand. */
  async #markFollowed(topics: readonly Topic[]): Promise<Set<string>> {
    const moving = topics.filter(({ topicId, partitions }) =>
      partitions.some(
        ({ partitionIndex: partition }) => !this.#cursors.get(partitionKey({ topicId, partition }))?.isStuck,
      ),
    );
    const topicIds = moving.map(({ topicId }) => topicId);
    await this.#context.index.markFollowed(topicIds);
    return new Set(topicIds);
  }

  async #withhold(compacted: readonly Topic[]): Promise<void> {
    const { index, logger } = this.#context;
    const topicIds = new Set(compacted.map(({ topicId }) => topicId));
    for (const archive of this.#archives.filter(
      ({ topicId, withheld }) => topicIds.has(topicId) && !withheld,
    )) {
      const reason = 'The topic became compacted, so its archive could bring deleted keys back';
      await index.stopArchive(archive, { reason, withhold: true });
      logger.error(
        { topic: archive.topicName, partition: archive.partition, reason },
        'This archive is kept, but no longer served',
      );
    }
  }

  #refuse(selected: readonly Topic[], compaction: ReadonlyMap<string, Compaction>): void {
    const refused = new Map<string, RefusedTopic>();
    for (const name of this.#settings.archive.topics.filter((entry) => TOPIC_NAME.test(entry))) {
      refused.set(name, { reason: NOT_FOUND, partitionCount: 0 });
    }
    for (const { name, partitions } of selected) {
      const reason = refusalOf(compaction.get(name));
      if (reason === null) refused.delete(name);
      else refused.set(name, { reason, partitionCount: partitions.length });
    }
    for (const [topic, { reason }] of refused) {
      if (this.#refused.get(topic)?.reason !== reason)
        this.#context.logger.warn({ topic, reason }, 'Not archiving this topic');
    }
    this.#refused = refused;
  }

  #follow(view: ClusterView, topics: readonly Topic[], marked: ReadonlySet<string>): void {
    const clusterId = view.clusterId ?? '';
    const archives = new Map(this.#archives.map((archive) => [partitionKey(archive), archive]));
    const led = new Map(view.brokers.map(({ nodeId }) => [nodeId, new Set<Cursor>()]));
    const cursors = new Map<string, Cursor>();
    for (const { topicId, name: topicName, partitions } of topics) {
      for (const { partitionIndex: partition, leaderId, leaderEpoch } of partitions) {
        const key = partitionKey({ topicId, partition });
        const cursor =
          this.#cursors.get(key) ?? new Cursor({ topicId, partition, topicName, clusterId }, this.#context);
        cursors.set(key, cursor);
        cursor.isMarked = marked.has(topicId);
        cursor.follow(leaderEpoch, archives.get(key));
        if (!led.get(leaderId)?.add(cursor)) cursor.fail('The partition has no leader');
      }
    }
    this.#cursors = cursors;

    for (const [nodeId, follower] of this.#followers) {
      const { host, port } = follower.address;
      if (
        view.brokers.some(
          (broker) => broker.nodeId === nodeId && broker.host === host && broker.port === port,
        )
      )
        continue;
      follower.assign(new Set());
      follower.stop();
      this.#followers.delete(nodeId);
    }
    for (const broker of view.brokers) {
      const follower =
        this.#followers.get(broker.nodeId) ?? new Follower(broker, this.#access, this.#buffer, this.#context);
      this.#followers.set(broker.nodeId, follower);
      follower.assign(led.get(broker.nodeId) ?? new Set());
    }
  }
}
