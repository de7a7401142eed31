import { formatAddress, isWildcard, reaches, securityProtocol, usesTls } from '../addresses.js';
import type { BrokerSettings, HostPort, SecurityProtocol } from '../settings.js';
import { splitList } from '../value-types.js';
import type { Values } from '../values.js';
import { identitySettings } from './identity.js';
import { quotaSettings } from './quota.js';
import { clientTls, identityKey } from './tls.js';

const SERVERS = 'reader.bootstrap.servers';
const PROTOCOL = 'reader.broker.security.protocol';

type FileListener = Readonly<{
  name: string;
  bind?: HostPort;
  advertised?: HostPort;
  protocol?: SecurityProtocol;
  isController: boolean;
}>;

type BrokerTarget = Pick<BrokerSettings, 'bootstrapServers' | 'protocol'>;

export function namesBroker(values: Values): boolean {
  return values.isSet(SERVERS) || values.isSet('listeners') || values.isSet('advertised.listeners');
}

export function brokerSettings(values: Values): BrokerSettings | undefined {
  const target = readerTarget(values);
  if (!target) return undefined;
  const certificateKey = identityKey(values, 'reader.broker.ssl.');
  if (target.protocol === 'SSL' && certificateKey) {
    values.fail(
      certificateKey,
      "would become every client's identity, since over SSL the broker takes the certificate as the user. Remove it. Give each client its own with reader.identity.*, or use a SASL_SSL listener, where each client logs in as itself",
    );
  }
  const identity = identitySettings(values, target.protocol);
  return {
    ...target,
    tls: clientTls(values, 'reader.broker.ssl.', usesTls(target.protocol), PROTOCOL),
    ...(identity && { identity }),
    quota: quotaSettings(values, target.protocol),
  };
}

/** Where the reader's broker is, and what it speaks. */
export function readerTarget(values: Values): BrokerTarget | undefined {
  if (values.isSet(SERVERS)) return targetAt(values, SERVERS, PROTOCOL);
  const all = fileListeners(values);
  const listeners = all.filter(({ isController }) => !isController);
  const [only] = listeners;
  const address = only?.advertised ?? only?.bind;
  if (!only || !address || listeners.length > 1) {
    const names = listeners.map(({ name }) => name).join(', ');
    const noController = all.length === listeners.length ? ', none of them in controller.listener.names' : '';
    const cause = only
      ? `the file has several listeners (${names})${noController}, and an inter-broker one may trust everyone. Give the host:port of the one for clients`
      : "give the broker's host:port, or use the broker's own file";
    values.fail(
      SERVERS,
      `is required: ${cause}`,
      'listeners',
      'advertised.listeners',
      'controller.listener.names',
    );
    return undefined;
  }
  const host = [address.host, only.bind?.host].find((each) => each && !isWildcard(each)) ?? 'localhost';
  const server = { host, port: address.port };
  values.derive(SERVERS, formatAddress(server));
  const protocol = values.get(PROTOCOL) ?? only.protocol;
  if (!protocol) {
    values.fail(
      PROTOCOL,
      `is required: listener.security.protocol.map gives no protocol for ${only.name}`,
      'listener.security.protocol.map',
    );
    return undefined;
  }
  return { bootstrapServers: [server], protocol: values.derive(PROTOCOL, protocol) };
}

/** The servers that a key names, and what they speak. The broker's own keys only help here, so their mistakes are let be. */
export function targetAt(
  values: Values,
  serversKey: typeof SERVERS | 'reader.archive.bootstrap.servers',
  protocolKey: typeof PROTOCOL | 'reader.archive.security.protocol',
): BrokerTarget | undefined {
  const bootstrapServers = values.get(serversKey);
  if (!bootstrapServers) return undefined;
  const listeners = fileListeners(values.quietly());
  const named = bootstrapServers.flatMap((server) => listenerAt(listeners, server) ?? []);
  const controller = named.find(({ isController }) => isController);
  if (controller)
    values.fail(serversKey, `names the controller's listener, ${controller.name}, which serves no clients`);
  const protocols = new Set(named.flatMap(({ protocol }) => protocol ?? []));
  if (protocols.size > 1)
    values.fail(serversKey, `names listeners of different protocols: ${[...protocols].join(', ')}`);
  const [found = 'PLAINTEXT'] = protocols;
  return { bootstrapServers, protocol: values.get(protocolKey) ?? values.derive(protocolKey, found) };
}

function listenerAt(listeners: readonly FileListener[], { host, port }: HostPort): FileListener | undefined {
  const isAt = (address?: HostPort): boolean => address?.port === port && reaches(host, address.host);
  return (
    listeners.find(({ advertised }) => isAt(advertised)) ??
    listeners.find(({ bind }) => isAt(bind)) ??
    // Another broker of the cluster, or this one under another name.
    listeners.find(
      ({ bind, advertised, isController }) => !isController && (advertised ?? bind)?.port === port,
    )
  );
}

function fileListeners(values: Values): FileListener[] {
  const bound = values.get('listeners') ?? [];
  const advertised = values.get('advertised.listeners') ?? [];
  const controllers = splitList(values.get('controller.listener.names')?.toUpperCase() ?? '');
  const protocols = new Map(
    splitList(values.get('listener.security.protocol.map')?.toUpperCase() ?? '').map((pair) => {
      const [name, protocol] = splitList(pair, ':');
      return [name, protocol];
    }),
  );
  return [...new Set([...bound, ...advertised].map(({ name }) => name))].map((name) => ({
    name,
    bind: bound.find((listener) => listener.name === name)?.address,
    advertised: advertised.find((listener) => listener.name === name)?.address,
    protocol: securityProtocol.parse(protocols.get(name) ?? name),
    isController: controllers.includes(name),
  }));
}
