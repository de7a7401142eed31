import type { HostPort } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf } from '@hedgerow/runtime';
import type { BrokerAccess } from './broker-access.js';
import type { BrokerDirectory } from './broker-directory.js';
import { BrokerHealth } from './broker-health.js';
import { describeBroker } from './describe-broker.js';

type WatchOptions = Readonly<{
  access: BrokerAccess;
  directory: BrokerDirectory;
  clock: Clock;
  logger: Logger;
}>;

/** `answered`: a broker is there, but the reader has no login with which to list the others. */
export type Sighting = 'listed' | 'answered' | 'silent';

/** What the reader finds out about the brokers by itself: which there are, and which answer. */
export class ClusterWatch {
  readonly #health: BrokerHealth;
  #looking: Promise<Sighting> | null = null;
  #last: Sighting | null = null;

  constructor(private readonly options: WatchOptions) {
    this.#health = new BrokerHealth(
      (address) => options.access.visit([address], async () => {}),
      options.clock,
    );
  }

  get brokerAnswers(): boolean {
    return this.#last !== 'silent';
  }

  /** Runs `use` at a broker that answers, and once more at another if that one has just gone. */
  async atAnyBroker<T>(use: (address: HostPort) => Promise<T>): Promise<T> {
    const addresses = this.options.directory.anyBroker();
    const first = await this.#health.answering(addresses);
    try {
      return await use(first);
    } catch (error) {
      this.#health.note(first, 'failed');
      const others = addresses.filter((address) => address !== first);
      if (others.length === 0) throw error;
      return use(await this.#health.answering(others));
    }
  }

  answeringBroker(): Promise<HostPort> {
    return this.#health.answering(this.options.directory.anyBroker());
  }

  /** Teaches the directory the brokers that have joined or moved. Callers share a look, and it never rejects. */
  look(): Promise<Sighting> {
    this.#looking ??= this.#look().then((sighting) => {
      this.#looking = null;
      this.#last = sighting;
      return sighting;
    });
    return this.#looking;
  }

  async #look(): Promise<Sighting> {
    const { access, directory, logger } = this.options;
    const isNews = this.#last === null || this.#last === 'silent';
    try {
      const { nodes, limitation } = await this.atAnyBroker(async (address) => {
        const description = await describeBroker(access, [address], isNews ? 'thorough' : 'quick');
        this.#health.note(address, 'answered');
        return description;
      });
      if (this.#last === 'silent') logger.info({}, 'The broker answers again');
      if (limitation && isNews) {
        logger.error(
          { reason: limitation },
          "This broker's topics can be neither archived nor served. Forwarding them needs Kafka 2.8 or later",
        );
      }
      if (!nodes) return 'answered';
      await directory.learn(nodes, 'all');
      return 'listed';
    } catch (error) {
      if (this.#last !== 'silent') {
        logger.error(
          { reason: reasonOf(error) },
          'The broker does not answer. Check reader.bootstrap.servers',
        );
      }
      return 'silent';
    }
  }
}
