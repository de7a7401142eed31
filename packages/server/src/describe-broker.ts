import type { HostPort } from '@hedgerow/config';
import { Fetch, Metadata, ZERO_UUID } from '@hedgerow/protocol';
import { type BrokerAccess, type BrokerVisit, LoginError } from './broker-access.js';
import type { BrokerNode } from './broker-directory.js';

export type BrokerDescription = Readonly<{
  /** `null` when the reader has no login that works. */
  nodes: readonly BrokerNode[] | null;
  /** Why this broker's topics can only be forwarded, if that is so. */
  limitation: string | null;
}>;

/** Kafka 3.1's, the first that takes topic ids (KIP-516). */
export const TOPIC_ID_METADATA_VERSION = 12;

const TOO_OLD = 'The broker is older than Kafka 3.1, so it cannot be asked for topics by id';
const NO_TOPIC_IDS = "The broker's topics have no ids, as when inter.broker.protocol.version is below 2.8";

/** `thorough` also looks at the topics, which is too costly to do often. */
export function describeBroker(
  access: BrokerAccess,
  addresses: readonly HostPort[],
  depth: 'quick' | 'thorough',
): Promise<BrokerDescription> {
  return access.visit(addresses, async (broker) => {
    const newest = broker.versionsOf(Metadata)?.maxVersion;
    if (newest === undefined) throw new Error('This is a controller, which serves no clients');
    const version = Math.min(newest, TOPIC_ID_METADATA_VERSION);
    const tooOld = version < TOPIC_ID_METADATA_VERSION ? TOO_OLD : null;
    if (!access.canAsk || !(await logsIn(broker))) return { nodes: null, limitation: tooOld };
    // Kafka 4, where every topic has an id, dropped the oldest Fetch versions (KIP-896).
    const mayLackIds = depth === 'thorough' && !tooOld && broker.versionsOf(Fetch)?.minVersion === 0;
    const { brokers, topics } = await broker.ask(Metadata, version, { topics: mayLackIds ? null : [] });
    const lacksIds = topics.some(({ errorCode, topicId }) => !errorCode && topicId === ZERO_UUID);
    return { nodes: brokers, limitation: tooOld ?? (lacksIds ? NO_TOPIC_IDS : null) };
  });
}

/** Reading quotas reports a login that fails. Clients do not depend on it. */
async function logsIn(broker: BrokerVisit): Promise<boolean> {
  try {
    await broker.logIn();
    return true;
  } catch (error) {
    if (error instanceof LoginError) return false;
    throw error;
  }
}
