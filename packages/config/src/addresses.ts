import { isIPv4, isIPv6 } from 'node:net';
import { InvalidValue } from './problems.js';
import type { HostPort, SecurityProtocol } from './settings.js';
import { listOf, oneOf, splitList, type ValueType } from './value-types.js';

export const MAX_PORT = 65535;
/** So many ports after the bootstrap port stand for brokers. */
export const PORTS_FOR_BROKERS = 32;

export type NamedListener = Readonly<{ name: string; address: HostPort }>;

export const securityProtocol: ValueType<SecurityProtocol> = oneOf(
  'PLAINTEXT',
  'SSL',
  'SASL_PLAINTEXT',
  'SASL_SSL',
);

export const usesTls = (protocol: SecurityProtocol): boolean => protocol.endsWith('SSL');
export const usesSasl = (protocol: SecurityProtocol): boolean => protocol.startsWith('SASL');

export const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}

/** Whether a connection to `target` would arrive at `host`, as far as the names alone can tell. */
export function reaches(target: string, host: string): boolean {
  if (target === host) return true;
  if (!isLoopback(target) && !isWildcard(target)) return false;
  return isWildcard(host) || (isLoopback(host) && !(isIPv4(target) && isIPv4(host) && isLoopback(target)));
}

export function formatAddress({ host, port }: HostPort): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The node id for which `pattern`, a name with `{id}` in it, gives `host`. */
export function nodeIdInHost(pattern: string, host: string): number | null {
  const [before = '', after = ''] = pattern.split('{id}');
  const id = host.slice(before.length, host.length - after.length);
  return /^(0|[1-9]\d{0,9})$/.test(id) && host === before + id + after ? Number(id) : null;
}

/** An empty host means every address, as in Kafka. */
function parseAddress(text: string): HostPort | undefined {
  const [, ipv6, host, port] = /^(?:\[([^\]]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > MAX_PORT) return undefined;
  if (ipv6 === undefined) return { host: host?.toLowerCase() || '0.0.0.0', port: Number(port) };
  return isIPv6(ipv6)
    ? { host: /^[0:]+$/.test(ipv6) ? '::' : ipv6.toLowerCase(), port: Number(port) }
    : undefined;
}

function parseListener(text: string): NamedListener | undefined {
  const [, name, rest = ''] = /^([\w-]+):\/\/(.*)$/.exec(text) ?? [];
  const address = parseAddress(rest);
  return name && address ? { name: name.toUpperCase(), address } : undefined;
}

export const hostPort: ValueType<HostPort> = { expects: 'host:port', parse: parseAddress };

export const servers: ValueType<HostPort[]> = listOf(
  {
    expects: 'host:port',
    parse(text) {
      // Kafka's clients, too, allow a scheme here and ignore it.
      const address = parseListener(text)?.address ?? parseAddress(text);
      return address && address.port > 0 && !isWildcard(address.host) ? address : undefined;
    },
  },
  'a list of host:port',
);

export const brokerListeners: ValueType<NamedListener[]> = listOf(
  { expects: 'NAME://host:port', parse: parseListener },
  'a list of NAME://host:port',
);

export const ownListener: ValueType<Readonly<{ protocol: SecurityProtocol; address: HostPort }>> = {
  expects: 'PROTOCOL://host:port',
  parse(text) {
    const [listener, ...others] = brokerListeners.parse(text) ?? [];
    if (!listener) return undefined;
    if (others.length > 0) throw new InvalidValue('takes one listener: run a reader for each');
    const protocol = securityProtocol.parse(listener.name);
    if (!protocol) throw new InvalidValue(`must start with ${securityProtocol.expects}`);
    return { protocol, address: listener.address };
  },
};

export const brokerHost: ValueType<string> = {
  expects: 'a host name with {id} in it, such as b{id}.kafka.example.com',
  parse: (text) => (/^[a-z\d.-]*\{id\}[a-z\d.-]*$/i.test(text) ? text.toLowerCase() : undefined),
};

export const brokerPorts: ValueType<ReadonlyMap<number, number>> = {
  expects: 'a list of id:port',
  parse(text) {
    const ports = new Map<number, number>();
    const taken = new Set<number>();
    for (const pair of splitList(text)) {
      const [, id, port] = /^(\d{1,10})\s*:\s*(\d{1,5})$/.exec(pair)?.map(Number) ?? [];
      if (id === undefined || !port || port > MAX_PORT) return undefined;
      if (ports.has(id)) throw new InvalidValue(`names broker ${id} twice`);
      if (taken.has(port)) throw new InvalidValue(`gives port ${port} to two brokers`);
      ports.set(id, port);
      taken.add(port);
    }
    return ports;
  },
};
