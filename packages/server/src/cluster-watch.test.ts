import { ApiKey, ZERO_UUID } from '@hedgerow/protocol';
import { silentLogger } from '@hedgerow/runtime';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { byFreePort } from './addressing/by-port.js';
import { BrokerAccess } from './broker-access.js';
import { BrokerDirectory } from './broker-directory.js';
import { ClusterWatch } from './cluster-watch.js';
import { startScriptedBroker } from './testing/scripted-broker.js';

const brokers = [];

afterEach(() => {
  for (const broker of brokers.splice(0)) broker.close();
});

async function rig(protocol = 'PLAINTEXT') {
  const broker = await startScriptedBroker();
  brokers.push(broker);
  const [clock, errors] = [new ManualClock(), []];
  const logger = { ...silentLogger, error: ({ reason }) => errors.push(reason) };
  const bootstrapServers = [{ host: '127.0.0.1', port: broker.port }];
  const addressing = byFreePort('reader.test', async () => 1);
  const directory = new BrokerDirectory({ addressing, bootstrapServers, onResolved() {}, clock, logger });
  const access = new BrokerAccess({ bootstrapServers, protocol, tls: null }, clock);
  return { broker, errors, watch: new ClusterWatch({ access, directory, clock, logger }) };
}

it.each(['PLAINTEXT', 'SASL_PLAINTEXT'])(
  'says once, over %s, that a broker is too old to serve beside',
  async (protocol) => {
    const { broker, watch, errors } = await rig(protocol);
    broker.answers.ApiVersions = () => ({
      apiKeys: [{ apiKey: ApiKey.Metadata, minVersion: 0, maxVersion: 11 }],
    });
    await watch.look();
    await watch.look();
    expect([errors, watch.brokerAnswers]).toEqual([[expect.stringContaining('older than Kafka 3.1')], true]);
  },
);

it('says that topics have no ids, and lists all topics only at its first look', async () => {
  const { broker, watch, errors } = await rig();
  const topics = [{ name: 'old', topicId: ZERO_UUID, partitions: [] }];
  broker.answers.Metadata = (asked) => ({ brokers: broker.nodes, topics: asked.topics ?? topics });
  expect([await watch.look(), await watch.look()]).toEqual(['listed', 'listed']);
  expect(errors).toEqual([expect.stringContaining('inter.broker.protocol.version')]);
  expect(broker.seen('Metadata').map(({ body }) => body.topics)).toEqual([null, []]);
});

it('turns to a broker that it has learned of when the one in the file has gone', async () => {
  const { broker, watch, errors } = await rig();
  const { broker: joined } = await rig();
  broker.nodes.push({ nodeId: 2, host: '127.0.0.1', port: joined.port });
  await watch.look();
  broker.close();
  expect([await watch.look(), joined.seen('Metadata').length, errors]).toEqual(['listed', 1, []]);
});
