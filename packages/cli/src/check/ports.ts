import { once } from 'node:events';
import { connect, createServer, type Server } from 'node:net';
import { formatAddress, type HostPort } from '@hedgerow/config';
import { reasonOf, silentLogger, withDeadline } from '@hedgerow/runtime';
import { addressingFor, BrokerDirectory, type BrokerNode } from '@hedgerow/server';
import { listenFailure } from '../listen-failure.js';
import { type CheckContext, type Finding, failure } from './finding.js';

const CONNECT_TIMEOUT_MS = 3000;

async function listen(key: string, address: HostPort): Promise<Server> {
  const server = createServer((socket) => socket.destroy());
  server.listen({ host: address.host || undefined, port: address.port });
  await once(server, 'listening').catch(listenFailure(key, address));
  return server;
}

async function tryPort(key: string, address: HostPort): Promise<void> {
  await once((await listen(key, address)).close(), 'close');
}

async function isHedgerow({ host, port }: HostPort): Promise<boolean> {
  const url = `http://${formatAddress({ host: host || 'localhost', port })}/metrics`;
  try {
    const response = await fetch(url, { redirect: 'error', signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return (await response.text()).includes('hedgerow_memory_bytes');
  } catch {
    return false;
  }
}

/** `running` means that Hedgerow itself has the port, and so rightly has that command's others too. */
async function checkHttp(
  command: 'reader' | 'archiver',
  key: string,
  http: HostPort,
): Promise<Readonly<{ finding: Finding; running: boolean }>> {
  const subject = 'ports';
  const address = formatAddress(http);
  try {
    await tryPort(key, http);
    const detail = `${address} is free for the ${command}'s metrics`;
    return { finding: { subject, status: 'ok', detail }, running: false };
  } catch (error) {
    if (!(await isHedgerow(http))) return { finding: failure(subject, error, []), running: false };
    const detail = `Hedgerow is already running at ${address}, so a second ${command} could not start on these ports`;
    return { finding: { subject, status: 'warning', detail }, running: true };
  }
}

export async function checkPorts(context: CheckContext, nodes: readonly BrokerNode[]): Promise<Finding[]> {
  const { http, archive } = context.config;
  const archiver =
    archive.broker && (await checkHttp('archiver', 'reader.archive.http.listener', archive.http));
  const reader = await checkHttp('reader', 'reader.http.listener', http);
  return [
    ...(archiver ? [archiver.finding] : []),
    reader.finding,
    ...(reader.running ? [await checkAdvertised(context)] : await checkListener(context, nodes)),
  ];
}

async function checkListener(context: CheckContext, nodes: readonly BrokerNode[]): Promise<Finding[]> {
  let server: Server;
  try {
    server = await listen('reader.listeners', context.config.listener.bind);
  } catch (error) {
    return [failure('ports', error, [])];
  }
  try {
    return [await checkBrokerPorts(context, nodes), await checkAdvertised(context)];
  } finally {
    server.close();
  }
}

async function checkBrokerPorts(
  { config, clock }: CheckContext,
  nodes: readonly BrokerNode[],
): Promise<Finding> {
  const subject = 'ports';
  const { listener } = config;
  const tryOwn = (port: number): Promise<number> =>
    tryPort('reader.listeners', { ...listener.bind, port }).then(() => port);
  const addressing = addressingFor(listener, tryOwn);
  const directory = new BrokerDirectory({
    addressing,
    bootstrapServers: [],
    onResolved: () => {},
    clock,
    logger: silentLogger,
  });
  const taken: number[] = [];
  for (const port of addressing.possiblePorts) await tryOwn(port).catch(() => taken.push(port));
  await directory.learn(nodes, 'all');
  const portless = nodes.filter(({ nodeId }) => !directory.advertised(nodeId)).map(({ nodeId }) => nodeId);
  const remedy = 'Move reader.listeners, or give the broker another port in reader.broker.ports';
  const cause = taken.length > 0 ? `another program has port ${taken.join(', ')}` : 'two ids map to one port';
  if (portless.length > 0) {
    return {
      subject,
      status: 'failed',
      detail: `No port for broker ${portless.join(', ')}: ${cause}`,
      remedy,
    };
  }
  if (taken.length > 0)
    return { subject, status: 'warning', detail: `A broker may get no port: ${cause}`, remedy };
  const free = listener.brokerHost ? 'is free, and the brokers share it' : "and the brokers' ports are free";
  return { subject, status: 'ok', detail: `${formatAddress(listener.bind)} ${free}` };
}

/** Something must be listening on the bound address. */
export async function checkAdvertised({ config, clock }: CheckContext): Promise<Finding> {
  const subject = 'advertised';
  const { advertised } = config.listener;
  const address = formatAddress(advertised);
  if (advertised.port === 0) return { subject, status: 'skipped', detail: 'The port is chosen at start-up' };
  const socket = connect(advertised);
  try {
    await withDeadline(clock, CONNECT_TIMEOUT_MS, 'Connecting', () => once(socket, 'connect'));
    return { subject, status: 'ok', detail: `Clients are told ${address}, which answers from here` };
  } catch (error) {
    return {
      subject,
      status: 'failed',
      detail: `Clients are told ${address}, which cannot be reached from here (${reasonOf(error)})`,
      remedy: 'Correct reader.advertised.listeners, unless clients come by a route that this machine lacks',
    };
  } finally {
    socket.destroy();
  }
}
