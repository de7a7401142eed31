import type { OwnIndex } from '@hedgerow/control-plane';
import { archiveInstruments, createInstruments, noTelemetry } from '@hedgerow/metrics';
import { type Clock, MemoryBudget, silentLogger } from '@hedgerow/runtime';
import { Follower } from '../archive/follower.js';
import { ObjectBuffer } from '../archive/object-buffer.js';
import { Refresher } from '../archive/refresher.js';
import { Roster } from '../archive/roster.js';
import { openJournal } from '../bucket/open-journal.js';
import { Janitor } from '../janitor.js';
import { Merger } from '../upkeep/merger.js';
import { type ModelBroker, TOPIC } from './model-broker.js';
import type { MapStore } from './workbench.js';

export const MERGE_AFTER_MS = 60_000;
export const UPLOADS = { maxUploadAttempts: 1, uploadBackoffMs: 0, uploadConcurrency: 2 };
export const JANITOR = {
  intervalMs: 1,
  graceMs: 1000,
  maxFilesPerCycle: Infinity,
  orphanAgeMs: 600_000,
  retentionIntervalMs: 1,
};

/** Stands between a process and the world. It can kill or freeze the process before or after any one call. */
export class Fuse {
  isBlown = false;
  #left = Infinity;
  #onZero = async () => {};

  crashAfter(points: number) {
    this.#left = points;
    this.#onZero = async () => {
      this.isBlown = true;
    };
  }

  /** Resolves, with the way to thaw it, once the process has frozen. */
  freezeAfter(points: number): Promise<() => void> {
    this.#left = points;
    return new Promise((frozen) => {
      this.#onZero = () => new Promise((thaw) => frozen(thaw));
    });
  }

  disarm() {
    this.#left = Infinity;
  }

  guard<T extends object>(target: T): T {
    const get = (_, name) => {
      const value = target[name];
      if (name === 'archives') return this.guard(value);
      if (typeof value !== 'function') return value;
      return async (...parameters) => {
        await this.#point();
        const result = await value.apply(target, parameters);
        await this.#point();
        return result;
      };
    };
    return new Proxy(target, { get });
  }

  async #point() {
    if (this.#left-- === 0) await this.#onZero();
    if (this.isBlown) throw new Error('crashed');
  }
}

type World = {
  index: OwnIndex;
  store: MapStore;
  broker: ModelBroker;
  clock: Clock;
  batchesPerFetch: () => number;
};

/** The archiver's real parts, each run one step at a time. The budget is small, so that a merge writes several objects. */
export async function startModelArchiver(
  world: World,
  fuse: Fuse,
  gaps: 'wait' | 'skip',
  budget = new MemoryBudget(6000),
) {
  const { broker } = world;
  // The test decides when each step runs, and a frozen process has no timers.
  const clock = { now: () => world.clock.now(), epochMs: () => world.clock.epochMs(), after: () => () => {} };
  const dependencies = {
    index: fuse.guard(world.index),
    store: fuse.guard(world.store),
    budget,
    ...{ clock, logger: silentLogger, objectKeyPrefix: 'data' },
  };
  const journal = await openJournal(dependencies);
  const instruments = createInstruments(noTelemetry.meter, archiveInstruments);
  const context = { ...dependencies, journal, instruments, gaps, requestRefresh() {} };

  let restarts = broker.restarts;
  const connection = fuse.guard({
    async ask(api, request) {
      if (restarts === broker.restarts) return broker.answer(api, request, world.batchesPerFetch());
      restarts = broker.restarts;
      throw new Error('connection closed');
    },
    describe: async () => broker.describe(),
    policiesOf: async () => new Map([[TOPIC.name, { compacted: broker.compacted, retentionMs: Infinity }]]),
  });
  const session = {
    ask: connection.ask,
    request: async (api, request) => ({
      body: await connection.ask(api, request),
      frame: Buffer.of(0),
      release() {},
    }),
    isDropped: false,
  };
  const roster = new Roster(clock);
  const selection = { topics: [TOPIC.name], includesTopic: () => true, deletedTopicGraceMs: Infinity };
  const refresher = new Refresher(selection, connection, roster, context);
  const buffer = new ObjectBuffer({ ...UPLOADS, flushBytes: Infinity, flushMs: Infinity }, context);
  const follower = new Follower(session, buffer, context);
  const merger = new Merger({ ...UPLOADS, mergeAfterMs: MERGE_AFTER_MS }, context);
  return {
    journal,
    async refresh() {
      await refresher.refresh();
      follower.assign(new Set(roster.cursors('following')));
    },
    fetch: () => follower.poll(),
    flush: () => buffer.drain(),
    merge: () => merger.mergeSome(),
    clean: () => new Janitor(JANITOR, dependencies).runOnce(),
  };
}
