import { formatAddress } from '@hedgerow/config';
import { sleep } from '@hedgerow/runtime';
import { type ArchiverAccess, BrokerSession } from './broker-session.js';
import type { ClusterView } from './cluster.js';
import type { ArchiveContext } from './context.js';
import type { Cursor } from './cursor.js';
import { Follower } from './follower.js';
import type { ObjectBuffer } from './object-buffer.js';

const IDLE_MS = 50;

type Broker = ClusterView['brokers'][number];
type Running = Readonly<{ follower: Follower; stop: () => Promise<void> }>;

const keyOf = (broker: Broker): string => `${broker.nodeId}@${formatAddress(broker)}`;

/** Keeps one follower running for each broker. */
export class Followers {
  readonly #running = new Map<string, Running>();

  constructor(
    private readonly access: ArchiverAccess,
    private readonly buffer: ObjectBuffer,
    private readonly context: ArchiveContext,
  ) {}

  assign(brokers: readonly Broker[], cursors: readonly Cursor[]): void {
    const wanted = new Set(brokers.map(keyOf));
    for (const [key, { stop }] of this.#running) {
      if (wanted.has(key)) continue;
      void stop();
      this.#running.delete(key);
    }
    const led = Map.groupBy(cursors, ({ leaderId }) => leaderId);
    for (const broker of brokers) {
      const running = this.#running.get(keyOf(broker)) ?? this.#start(broker);
      this.#running.set(keyOf(broker), running);
      running.follower.assign(new Set(led.get(broker.nodeId)));
      led.delete(broker.nodeId);
    }
    for (const cursor of [...led.values()].flat()) cursor.fail('The partition has no leader');
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#running.values()].map(({ stop }) => stop()));
  }

  #start(broker: Broker): Running {
    const { budget, clock } = this.context;
    const session = new BrokerSession(broker, this.access, budget);
    const follower = new Follower(session, this.buffer, this.context);
    const stopping = new AbortController();
    const run = async (): Promise<void> => {
      while (!stopping.signal.aborted) {
        if (!(await follower.poll())) await sleep(clock, IDLE_MS, stopping.signal).catch(() => {});
      }
    };
    const done = run();
    return {
      follower,
      stop() {
        stopping.abort();
        follower.assign(new Set());
        session.close();
        return done;
      },
    };
  }
}
