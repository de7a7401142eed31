import { formatAddress, usesSasl } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';
import { BrokerDialer, type BrokerNode, describeBroker } from '@hedgerow/server';
import { Cluster } from '@hedgerow/writer';
import { ANY_CAUSE, type CheckContext, type Finding, failure, type Remedies } from './finding.js';
import { plural } from './format.js';

const UNREACHABLE = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UNREACH|ETIMEDOUT|Connecting did not finish/;

function connectionRemedies(serversKey: string, prefix: string): Remedies {
  return [
    [UNREACHABLE, `Start the broker, or correct ${serversKey}`],
    [/certificate|altnames/i, `Check ${prefix}ssl.truststore.*, and that the certificate names that host`],
    [/controller|Kafka 3\.1/, `Point ${serversKey} at a client listener of Kafka 3.1 or later`],
    [ANY_CAUSE, `Make ${prefix}security.protocol match the broker's listener`],
  ];
}

/** `nodes` is empty when the broker could not be asked for them. */
export async function checkBroker({
  config: { broker },
  clock,
}: CheckContext): Promise<Readonly<{ findings: Finding[]; nodes: readonly BrokerNode[] }>> {
  const subject = 'broker';
  if (!broker) {
    const detail = 'The file names none. That suits dev; serve needs reader.bootstrap.servers';
    return { findings: [{ subject, status: 'skipped', detail }], nodes: [] };
  }
  const { bootstrapServers, protocol } = broker;
  const needsLogin = usesSasl(protocol);
  try {
    const dialer = new BrokerDialer(broker, clock);
    const nodes = await describeBroker(dialer, bootstrapServers, needsLogin, clock);
    const cluster = needsLogin ? 'clients log in as themselves' : plural(nodes.length, 'broker');
    const detail = `${bootstrapServers.map(formatAddress).join(', ')} answers over ${protocol}; ${cluster}`;
    const unreachable = await Promise.all(nodes.map((node) => checkNode(dialer, node)));
    return { findings: [{ subject, status: 'ok', detail }, ...unreachable.flat()], nodes };
  } catch (error) {
    const remedies = connectionRemedies('reader.bootstrap.servers', 'reader.broker.');
    return { findings: [failure(subject, error, remedies)], nodes: [] };
  }
}

async function checkNode(dialer: BrokerDialer, node: BrokerNode): Promise<Finding[]> {
  try {
    (await dialer.dial([node])).destroy();
    return [];
  } catch (error) {
    return [
      {
        subject: 'broker',
        status: 'failed',
        detail: `Broker ${node.nodeId} advertises an address that fails from here. ${reasonOf(error)}`,
        remedy: "Correct that broker's advertised.listeners, or let this machine reach the address",
      },
    ];
  }
}

const ARCHIVER_REMEDIES: Remedies = [
  [/it refuses/, 'Set reader.archive.sasl.mechanism to one that the listener offers'],
  [/OAUTHBEARER/, 'Renew the token that reader.archive.sasl.oauthbearer.token.endpoint.url names'],
  [/authentication|credentials/i, 'Correct the user and password in reader.archive.sasl.jaas.config'],
  ...connectionRemedies('reader.archive.bootstrap.servers', 'reader.archive.'),
];

export async function checkArchiver({ config: { archive }, clock }: CheckContext): Promise<Finding[]> {
  const subject = 'archiver';
  const { broker } = archive;
  if (!broker) return [];
  const cluster = new Cluster({ broker, clock });
  try {
    const { topics } = await cluster.describe();
    const names = topics.flatMap(({ name }) => (name && archive.includesTopic(name) ? [name] : []));
    const access = broker.sasl ? `Logs in with ${broker.sasl.mechanism}` : 'Connects';
    if (names.length > 0) {
      return [
        { subject, status: 'ok', detail: `${access}, and sees ${plural(names.length, 'topic')} to archive` },
      ];
    }
    return [
      {
        subject,
        status: 'warning',
        detail: `${access}, but sees no topic that matches ${archive.topics.join(', ')}`,
        remedy: 'Check reader.archive.topics, and that the archiver may describe those topics',
      },
    ];
  } catch (error) {
    return [failure(subject, error, ARCHIVER_REMEDIES)];
  } finally {
    cluster.close();
  }
}
