import { isIP } from 'node:net';
import {
  formatAddress,
  isLoopback,
  isWildcard,
  MAX_PORT,
  nodeIdInHost,
  PORTS_FOR_BROKERS,
  reaches,
  usesSasl,
  usesTls,
} from '../addresses.js';
import type { BrokerSettings, HostPort, ListenerSettings } from '../settings.js';
import type { Values } from '../values.js';
import { usesIdentities } from './identity.js';
import { identityKey, refuseUnusedTls, tlsMaterial } from './tls.js';

const BIND = 'reader.listeners';
const ADVERTISED = 'reader.advertised.listeners';
const PORTS = 'reader.broker.ports';
const BROKER_HOST = 'reader.advertised.broker.host';
const DELAY = 'reader.shutdown.delay.ms';
const CLIENT_AUTH = 'reader.ssl.client.auth';
const SHUTDOWN_DELAY_MS = 5000;

/** A command that doesn't listen may run on a host that lacks the listener's keystore. */
export function listenerSettings(values: Values, listens: boolean): ListenerSettings {
  const bind = values.get(BIND);
  const advertised = values.get(ADVERTISED) ?? bind;
  values.derive(ADVERTISED, `${bind.protocol}://${formatAddress(bind.address)}`);
  const brokerPorts = values.get(PORTS) ?? new Map<number, number>();

  const brokerHost = values.get(BROKER_HOST) ?? null;

  if (brokerHost) checkHostNames(values, brokerHost, advertised.address);
  checkPorts(values, bind.address.port, advertised.address.port, brokerPorts);
  if (isWildcard(advertised.address.host)) {
    const cause = values.isSet(ADVERTISED)
      ? 'must name a host'
      : `is required when ${BIND} is on all addresses: name a host`;
    values.fail(ADVERTISED, `${cause} that clients can reach`);
  }
  if (advertised.protocol !== bind.protocol) {
    values.fail(ADVERTISED, `must have the protocol of ${BIND}, which is ${bind.protocol}`, BIND);
  }
  const defaultDelayMs = isLoopback(bind.address.host) ? 0 : SHUTDOWN_DELAY_MS;
  return {
    bind: bind.address,
    advertised: advertised.address,
    brokerPorts,
    brokerHost,
    shutdownDelayMs: values.get(DELAY) ?? values.derive(DELAY, defaultDelayMs),
    tls: listens ? listenerTls(values) : null,
  };
}

function checkHostNames(values: Values, brokerHost: string, advertised: HostPort): void {
  if (!usesTls(values.get(BIND).protocol)) {
    values.fail(
      BROKER_HOST,
      `needs SSL or SASL_SSL in ${BIND}: only TLS says which host a client wants`,
      BIND,
    );
  }
  if (values.isSet(PORTS)) values.fail(PORTS, `is set along with ${BROKER_HOST}, where all share one port`);
  if (isIP(brokerHost.replace('{id}', '1')) || !brokerHost.includes('.')) {
    values.fail(BROKER_HOST, 'must be a name with a dot in it: clients do not send others over TLS');
  }
  if (nodeIdInHost(brokerHost, advertised.host) !== null) {
    values.fail(BROKER_HOST, `would give a broker the bootstrap name, ${advertised.host}`);
  }
}

function checkPorts(
  values: Values,
  bound: number,
  advertised: number,
  brokerPorts: ReadonlyMap<number, number>,
): void {
  const fixing = ([ADVERTISED, PORTS, BROKER_HOST] as const).find((key) => values.isSet(key));
  if (bound === 0 && fixing) values.fail(BIND, `cannot take any free port, since ${fixing} is set`);
  if (bound !== 0 && advertised === 0) values.fail(ADVERTISED, 'needs a port other than 0');
  if (values.isSet(BROKER_HOST)) return;
  for (const [key, port] of [
    [BIND, bound],
    [ADVERTISED, advertised],
  ] as const) {
    if (values.isSet(key) && port + PORTS_FOR_BROKERS > MAX_PORT) {
      values.fail(
        key,
        `needs a port from 1 to ${MAX_PORT - PORTS_FOR_BROKERS}: the next ${PORTS_FOR_BROKERS} stand for the brokers`,
      );
    }
  }
  for (const port of brokerPorts.values()) {
    const shifted = port - bound + advertised;
    if (port === bound) values.fail(PORTS, `gives a broker the bootstrap port, ${bound}`, BIND);
    if (shifted < 1 || shifted > MAX_PORT) {
      values.fail(PORTS, `has port ${port}, which would be advertised as ${shifted}`, BIND, ADVERTISED);
    }
  }
}

function listenerTls(values: Values): ListenerSettings['tls'] {
  const { protocol } = values.get(BIND);
  if (!usesTls(protocol)) return refuseUnusedTls(values, 'reader.ssl.', BIND);
  if (!identityKey(values, 'reader.ssl.')) {
    values.fail(
      'reader.ssl.keystore.location',
      `is required for a ${protocol} listener, unless reader.ssl.keystore.key is set`,
    );
  }
  const clientAuth =
    values.get(CLIENT_AUTH) ?? values.derive(CLIENT_AUTH, usesIdentities(values) ? 'required' : 'none');
  const hasTrust =
    values.isSet('reader.ssl.truststore.location') || values.isSet('reader.ssl.truststore.certificates');
  if (clientAuth !== 'none' && !hasTrust) {
    values.fail(CLIENT_AUTH, 'needs reader.ssl.truststore.location, or any public certificate would do');
  }
  return { material: tlsMaterial(values, 'reader.ssl.'), clientAuth };
}

/** Refuses a listener that would weaken what the broker's own listener promises, or forward to itself. */
export function checkAgainstBroker(values: Values, listener: ListenerSettings, broker: BrokerSettings): void {
  const { protocol } = values.get(BIND);
  const sides = [
    [BIND, listener.bind],
    [ADVERTISED, listener.advertised],
  ] as const;

  const exposed = sides.find(([, { host }]) => !isLoopback(host));
  if (exposed && usesTls(broker.protocol) && !usesTls(protocol)) {
    const secure = usesSasl(broker.protocol) ? 'SASL_SSL' : 'SSL';
    values.fail(
      exposed[0],
      `would carry off this host in clear text what the broker's ${broker.protocol} listener encrypts. Use ${secure}:// with reader.ssl.keystore.location, or stay on 127.0.0.1`,
      BIND,
    );
  }
  if (usesSasl(protocol) && !usesSasl(broker.protocol)) {
    values.fail(
      BIND,
      `is ${protocol}, but logins are checked by the broker, whose listener is ${broker.protocol} and asks for none. Check reader.broker.security.protocol`,
      'reader.broker.security.protocol',
    );
  }
  for (const server of broker.bootstrapServers) {
    const own = sides.find(([, { host, port }]) => port === server.port && reaches(server.host, host));
    if (own)
      values.fail(
        own[0],
        `is the broker's own address, ${formatAddress(server)}: the reader needs another port`,
        BIND,
      );
    else checkPortIsSpare(values, listener, server, 'reader.bootstrap.servers');
  }
}

export function checkPortIsSpare(
  values: Values,
  { bind, brokerPorts, brokerHost }: ListenerSettings,
  { host, port }: HostPort,
  key: 'reader.bootstrap.servers' | 'reader.http.listener',
): void {
  if (port === 0 || bind.port === 0 || !reaches(host, bind.host)) return;
  if (port === bind.port) values.fail(key, `has port ${port}, as ${BIND} does`, BIND);
  else if ([...brokerPorts.values()].includes(port))
    values.fail(key, `has port ${port}, which is also in ${PORTS}`);
  else if (!brokerHost && port > bind.port && port <= bind.port + PORTS_FOR_BROKERS) {
    values.warn(key, `has port ${port}, which the reader needs if there is a broker ${port - bind.port - 1}`);
  }
}

export function checkForDev(values: Values, { bind }: ListenerSettings): void {
  if (usesSasl(values.get(BIND).protocol))
    values.fail(BIND, 'cannot use SASL with dev, whose broker has no logins');
  else if (!isLoopback(bind.host))
    values.warn(BIND, 'dev has no logins: whoever can reach this address can read and write');
}
