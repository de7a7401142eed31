import { setTimeout as sleep } from 'node:timers/promises';
import { ErrorCode, OffsetFetch } from '@hedgerow/protocol';
import type { EachBatchPayload } from 'kafkajs';
import { Reading } from '../checker.js';
import { type Log, PARTITIONS } from '../log.js';
import { Actor, type Stage } from './actor.js';
import { KafkajsClient } from './kafkajs-client.js';
import { Wire } from './wire.js';

const COMMIT_POLL_MS = 250;
/** Any coordinator says these to a member that it has dropped. */
const MEMBERSHIP_ERRORS = ['UNKNOWN_MEMBER_ID', 'ILLEGAL_GENERATION', 'REBALANCE_IN_PROGRESS'];

type KafkajsError = Error & Readonly<{ type?: string; retriable?: boolean }>;

const rootCause = (error: KafkajsError): KafkajsError =>
  error.cause instanceof Error ? rootCause(error.cause) : error;

/** A kafkajs consumer group that reads a log from its start. A member that crashes is replaced. */
export class Group {
  readonly reading: Reading;
  /** After each batch. Above 0, the group falls behind. */
  pauseMs: number;
  readonly #actors: Actor[];

  constructor(
    private readonly stage: Stage,
    private readonly groupId: string,
    log: Log,
    { members = 1, pauseMs = 0 }: Readonly<{ members?: number; pauseMs?: number }> = {},
  ) {
    this.reading = new Reading(stage.checker, groupId, log);
    this.pauseMs = pauseMs;
    const wire = new Wire(stage.nextPort());
    this.#actors = [
      ...Array.from({ length: members }, () => new Actor(groupId, stage, (stop) => this.#runMember(stop))),
      new Actor(
        `commits of ${groupId}`,
        stage,
        () => this.#pollCommits(wire),
        () => wire.close(),
      ),
    ];
  }

  async stop(): Promise<void> {
    await Promise.all(this.#actors.map((actor) => actor.stop()));
  }

  async #runMember(stop: AbortSignal): Promise<void> {
    const client = new KafkajsClient(this.stage.nextPort(), (partition, offset) =>
      this.reading.outOfRange(partition, offset),
    );
    const consumer = client.kafka.consumer({
      groupId: this.groupId,
      allowAutoTopicCreation: false,
      maxBytesPerPartition: 32 * 1024,
      maxWaitTimeInMs: 200 * this.stage.slowdown,
      heartbeatInterval: 300,
      sessionTimeout: 3000,
      rebalanceTimeout: 3000,
      retry: { retries: 5, restartOnFailure: async () => false },
    });
    let leave = (): void => {};
    try {
      await new Promise<void>((resolve, reject) => {
        leave = resolve;
        stop.addEventListener('abort', leave);
        consumer.on('consumer.crash', ({ payload: { error } }) => {
          this.#judgeCrash(rootCause(error));
          reject(error);
        });
        consumer
          .subscribe({ topic: this.reading.log.topic, fromBeginning: true })
          .then(() => consumer.run({ eachBatch: (payload) => this.#take(payload) }))
          .catch(reject);
      });
    } finally {
      stop.removeEventListener('abort', leave);
      await client.close(consumer);
    }
  }

  async #take({ batch }: EachBatchPayload): Promise<void> {
    const records = batch.messages.map(({ key, value, offset, timestamp }) => ({
      key: String(key),
      value: value ?? Buffer.from('null'),
      offset: Number(offset),
      timestamp: Number(timestamp),
    }));
    this.reading.delivered(batch.partition, records);
    if (this.pauseMs > 0) await sleep(this.pauseMs);
  }

  /** An error code that kafkajs does not retry stops an application's consumer for good. */
  #judgeCrash({ name, type = '', retriable }: KafkajsError): void {
    if (name !== 'KafkaJSProtocolError' || retriable || MEMBERSHIP_ERRORS.includes(type)) return;
    this.stage.checker.fail('fatal-error', `${this.groupId} was stopped by ${type}`);
  }

  async #pollCommits(wire: Wire): Promise<void> {
    const asked = [{ name: this.reading.log.topic, partitionIndexes: [...PARTITIONS] }];
    const request = { groupId: this.groupId, topics: asked };
    const { topics, errorCode } = await wire.ask(
      OffsetFetch,
      5,
      request,
      await wire.coordinatorOf(this.groupId),
    );
    for (const found of topics.flatMap(({ partitions }) => partitions)) {
      if (errorCode !== ErrorCode.NONE || found.errorCode !== ErrorCode.NONE) continue;
      this.reading.committed(found.partitionIndex, Number(found.committedOffset));
    }
    await sleep(COMMIT_POLL_MS * this.stage.slowdown);
  }
}
