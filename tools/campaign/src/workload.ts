import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '@hedgerow/testkit/services';
import type { Actor, Stage } from './clients/actor.js';
import { Group } from './clients/group.js';
import { type Pace, startProducer } from './clients/producer.js';
import { startFollower, startRereader } from './clients/rereader.js';
import { PATIENCE_MS, withWire } from './clients/wire.js';
import type { Log } from './log.js';

const PACE: Pace = { pauseMs: 80, maxValueBytes: 1500 };
/** A connection may resolve a name by what the broker said up to 100 ms ago. */
const NAME_SETTLES_MS = 150;

type Generation = Readonly<{ log: Log; producer: Actor; group: Group }>;

/** One seed's clients, on a topic that is trimmed, one that is re-created, the old backlog and, beside Kafka, one of transactions. */
export class Workload {
  readonly #liveProducer: Actor;
  readonly #groups: Group[];
  /** The plain clients, and the producers of transactions. */
  readonly #others: Actor[];
  #reborn: Generation;

  private constructor(
    private readonly stage: Stage,
    readonly live: Log,
    reborn: Log,
    backlog: Log,
    readonly transacted: Log | null,
  ) {
    this.#liveProducer = startProducer(stage, live, PACE);
    this.#reborn = this.#startGeneration(reborn);
    this.#groups = [
      new Group(stage, `tailing-${stage.seed}`, live, { members: 2 }),
      new Group(stage, `lagging-${stage.seed}`, live, { pauseMs: 700 }),
      new Group(stage, `catching-up-${stage.seed}`, backlog, { pauseMs: 100 }),
    ];
    const logs = [() => live, () => this.reborn, () => backlog];
    this.#others = logs.map((currentLog) => startRereader(stage, currentLog));
    if (!transacted) return;
    // Two, so that transactions interleave. kafkajs then lets aborted records through, even from Kafka: hence no group.
    const producers = ['a', 'b'].map((label) => startProducer(stage, transacted, PACE, label));
    this.#others.push(
      ...producers,
      startFollower(stage, transacted),
      startRereader(stage, () => transacted),
    );
  }

  static start(stage: Stage, backlog: Log, hasTransactions: boolean): Promise<Workload> {
    return withWire(stage.nextPort(), async (wire) => {
      const live = await wire.createTopic(`live-${stage.seed}`);
      const reborn = await wire.createTopic(`reborn-${stage.seed}`);
      const transacted = hasTransactions ? await wire.createTopic(`transacted-${stage.seed}`) : null;
      if (transacted) transacted.transactional = true;
      return new Workload(stage, live, reborn, backlog, transacted);
    });
  }

  get reborn(): Log {
    return this.#reborn.log;
  }

  get failedSends(): number {
    return this.#liveProducer.failures;
  }

  /** So that on a busy machine too, faults meet groups that are at work. */
  async untilReading(): Promise<void> {
    await eventually(() => this.#groups.every(({ reading }) => reading.hasBegun), PATIENCE_MS);
  }

  /** The old group reads on through the deletion. Its offsets mean nothing afterwards, so a new one takes over. */
  async recreateTopic(): Promise<void> {
    const { log, producer, group } = this.#reborn;
    await producer.stop();
    const successor = await withWire(this.stage.nextPort(), async (wire) => {
      await wire.deleteTopic(log);
      return wire.createTopic(log.topic, log);
    });
    await sleep(NAME_SETTLES_MS);
    this.#reborn = this.#startGeneration(successor);
    await group.stop();
  }

  /** Stops producing, and waits for every group to read what was acknowledged. */
  async drain(): Promise<void> {
    const { violations } = this.stage.checker;
    const groups = [...this.#groups, this.#reborn.group];
    for (const group of groups) group.pauseMs = 0;
    await this.#stopAll([this.#liveProducer, this.#reborn.producer, ...this.#others]);
    const caughtUp = (): boolean => groups.every(({ reading }) => reading.behind().length === 0);
    await eventually(() => caughtUp() || violations.length > 0, PATIENCE_MS).catch(() => {
      for (const { reading } of groups) reading.finish();
    });
  }

  stop(): Promise<void> {
    const { producer, group } = this.#reborn;
    return this.#stopAll([this.#liveProducer, producer, group, ...this.#groups, ...this.#others]);
  }

  #startGeneration(log: Log): Generation {
    const group = new Group(this.stage, `${log.topic}-${log.generation}`, log);
    return { log, group, producer: startProducer(this.stage, log, PACE) };
  }

  async #stopAll(clients: readonly (Actor | Group)[]): Promise<void> {
    await Promise.all(clients.map((client) => client.stop()));
  }
}
