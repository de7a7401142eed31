import { formatAddress, type HostPort, usesSasl } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';
import { BrokerAccess, type BrokerNode, describeBroker, readQuotas } from '@hedgerow/server';
import { archiverAccess, Cluster } from '@hedgerow/writer';
import { ANY_CAUSE, type CheckContext, type Finding, failure, type Remedies } from './finding.js';
import { plural } from './format.js';

const UNREACHABLE = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UNREACH|ETIMEDOUT|Connecting did not finish/;

function connectionRemedies(serversKey: string, prefix: string): Remedies {
  return [
    [UNREACHABLE, `Start the broker, or correct ${serversKey}`],
    [
      /alert (certificate required|bad certificate)/,
      `The broker wants a client certificate that it trusts: set ${prefix}ssl.keystore.*`,
    ],
    [/certificate|altnames/i, `Check ${prefix}ssl.truststore.*, and that the certificate names that host`],
    [/controller|Kafka 3\.1/, `Point ${serversKey} at a client listener of Kafka 3.1 or later`],
    [ANY_CAUSE, `Make ${prefix}security.protocol match the broker's listener`],
  ];
}

const BROKER_REMEDIES: Remedies = [
  [
    /requires a client certificate/,
    'Set reader.identity.*, so that each client keeps its own identity. On a SASL_SSL listener, set reader.broker.ssl.keystore.*',
  ],
  [/does not trust the client/, "Add the authority's certificate to the truststore of the broker's listener"],
  ...connectionRemedies('reader.bootstrap.servers', 'reader.broker.'),
];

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
  const iam = checkMskIam(bootstrapServers);
  try {
    const access = await new BrokerAccess(broker, clock).load();
    const { nodes, limitation } = await describeBroker(access, bootstrapServers, 'thorough');
    const cluster = nodes ? plural(nodes.length, 'broker') : 'clients log in as themselves';
    const detail = `${bootstrapServers.map(formatAddress).join(', ')} answers over ${protocol}; ${cluster}`;
    const remedy =
      'Its topics can only be forwarded. To archive and serve them, run Kafka 3.1 or later with topic ids';
    const own: Finding = limitation
      ? { subject, status: 'failed', detail: limitation, remedy }
      : { subject, status: 'ok', detail };
    const others = await Promise.all([
      ...(nodes ?? []).map((node) => checkNode(access, node)),
      checkQuotas(access),
    ]);
    return { findings: [own, ...iam, ...others.flat()], nodes: nodes ?? [] };
  } catch (error) {
    return { findings: [failure(subject, error, BROKER_REMEDIES), ...iam], nodes: [] };
  }
}

/** Amazon MSK takes IAM logins, and no others, on these ports. */
export function checkMskIam(servers: readonly HostPort[]): Finding[] {
  const isIam = ({ host, port }: HostPort): boolean =>
    /\.kafka(-serverless)?\.[\w-]+\.amazonaws\.com(\.cn)?$/.test(host) && (port === 9098 || port === 9198);
  if (!servers.some(isIam)) return [];
  return [
    {
      subject: 'broker',
      status: 'warning',
      detail:
        "This is Amazon MSK's IAM listener. AWS_MSK_IAM logins sign the host name that the client dialled, so expect the broker to refuse them through a reader",
      remedy: "Use the cluster's SCRAM listener (port 9096). See Amazon MSK in docs/security.md",
    },
  ];
}

async function checkNode(access: BrokerAccess, node: BrokerNode): Promise<Finding[]> {
  try {
    return await access.visit([node], async () => []);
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

async function checkQuotas(access: BrokerAccess): Promise<Finding[]> {
  const subject = 'quotas';
  const { quota, bootstrapServers, identity } = access.settings;
  if (!quota?.enabled) return [{ subject, status: 'skipped', detail: 'reader.quota.enable is false' }];
  try {
    const { rules } = await readQuotas(access, async () => bootstrapServers);
    return [{ subject, status: 'ok', detail: `The broker has ${plural(rules.length, 'consumer quota')}` }];
  } catch (error) {
    const { fallbackByteRate } = quota;
    const effect =
      fallbackByteRate === Infinity
        ? 'served reads are not throttled'
        : `each client gets ${fallbackByteRate} bytes a second`;
    const anonymous = identity ? 'User:CN=hedgerow-reader' : 'User:ANONYMOUS';
    const who = usesSasl(access.settings.protocol) ? 'the login in reader.quota.sasl.*' : anonymous;
    return [
      {
        subject,
        status: 'warning',
        detail: `The broker's quotas cannot be read, so ${effect}. ${reasonOf(error)}`,
        remedy: `Allow DescribeConfigs on the cluster to ${who}, or set reader.quota.consumer.byte.rate`,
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
  const cluster = new Cluster(archiverAccess(broker, clock));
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
