import { fileURLToPath } from 'node:url';
import { formatAddress, usesSasl, usesTls } from '../addresses.js';
import { isKey } from '../keys/table.js';
import { InvalidValue } from '../problems.js';
import { readSmallFile } from '../properties.js';
import type { ArchiveSettings, SaslSettings, SecurityProtocol } from '../settings.js';
import type { Values } from '../values.js';
import { namesBroker, readerTarget, targetAt } from './broker.js';
import { shareOfMemory } from './limits.js';
import { orUnlimited } from './reading.js';
import { clientTls } from './tls.js';

const SERVERS = 'reader.archive.bootstrap.servers';
const PROTOCOL = 'reader.archive.security.protocol';
const MECHANISM = 'reader.archive.sasl.mechanism';
const JAAS = 'reader.archive.sasl.jaas.config';
const TOKEN_URL = 'reader.archive.sasl.oauthbearer.token.endpoint.url';

export function archiveSettings(values: Values): ArchiveSettings {
  return {
    ...values.get('reader.archive.topics'),
    flushMs: values.get('reader.archive.flush.ms'),
    flushBytes: shareOfMemory(values, 'reader.archive.flush.bytes', { unset: 8, set: 4 }),
    retentionMs: retention(values, 'reader.archive.retention.ms'),
    retentionBytes: retention(values, 'reader.archive.retention.bytes'),
    refreshIntervalMs: values.get('reader.archive.refresh.interval.ms'),
    deletedTopicGraceMs: values.get('reader.archive.deleted.topic.grace.ms'),
    http: values.get('reader.archive.http.listener'),
  };
}

/** Elsewhere 0 means "no limit". Taken literally here, it would delete the whole archive. */
function retention(values: Values, key: `reader.archive.retention.${'ms' | 'bytes'}`): number {
  if (values.get(key) === 0) values.fail(key, 'is 0, which would keep nothing: -1 keeps everything');
  return orUnlimited(values.get(key));
}

/** Unless `required`, a file that was meant for a reader alone may lack the archiver's broker or login. */
export function archiveBroker(values: Values, required: boolean): ArchiveSettings['broker'] {
  if (!required && !values.isSet(SERVERS) && !namesBroker(values)) return undefined;
  const target = values.isSet(SERVERS) ? targetAt(values, SERVERS, PROTOCOL) : readerTarget(values);
  if (!target) return undefined;
  values.derive(SERVERS, target.bootstrapServers.map(formatAddress).join(','));
  const protocol = values.get(PROTOCOL) ?? values.derive(PROTOCOL, target.protocol);
  if (!required && usesSasl(protocol) && values.setKeysUnder('reader.archive.sasl.').length === 0) {
    values.warn(
      JAAS,
      `is not set, so this file will do for serve, but archive cannot log in over ${protocol}`,
    );
    return undefined;
  }
  return {
    bootstrapServers: target.bootstrapServers,
    protocol,
    tls: clientTls(values, 'reader.archive.ssl.', usesTls(protocol), PROTOCOL),
    sasl: saslSettings(values, protocol),
  };
}

function saslSettings(values: Values, protocol: SecurityProtocol): SaslSettings | null {
  if (!usesSasl(protocol)) {
    const key = values.setKeysUnder('reader.archive.sasl.').find(isKey);
    if (key) values.fail(key, `is set, but ${PROTOCOL} is ${protocol}, which has no login`, PROTOCOL);
    return null;
  }
  const named = values.get(MECHANISM);
  if (named === 'OAUTHBEARER') return { mechanism: named, tokenFile: tokenFile(values) };
  if (!values.isSet(JAAS))
    values.fail(JAAS, `is required for the archiver to log in over ${protocol}`, MECHANISM);
  const login = values.get(JAAS);
  if (!login) return null;

  const mechanism = named ?? values.derive(MECHANISM, 'PLAIN');
  const moduleName = mechanism === 'PLAIN' ? 'PlainLoginModule' : 'ScramLoginModule';
  const given = login.className.split('.').at(-1);
  if (!named && given === 'ScramLoginModule') {
    values.fail(MECHANISM, 'is required with ScramLoginModule: SCRAM-SHA-256 or SCRAM-SHA-512');
  } else if (given !== moduleName) {
    const other = /^\w+LoginModule$/.test(given ?? '') ? `, not ${given}` : '';
    values.fail(JAAS, `must name ${moduleName} for ${mechanism}${other}`, MECHANISM);
  }
  const username = login.options.get('username') ?? '';
  const password = login.options.get('password') ?? '';
  if (!username || !password) values.fail(JAAS, 'needs both username and password', MECHANISM);
  return { mechanism, username, password };
}

function tokenFile(values: Values): string {
  const url = values.required(TOKEN_URL, 'for OAUTHBEARER: give the file:// URL of the token');
  if (!url) return '';
  const readable = (): string => {
    const path = pathOf(url);
    readSmallFile(path);
    return path;
  };
  return values.attempt(TOKEN_URL, readable) ?? '';
}

function pathOf(url: string): string {
  try {
    return fileURLToPath(url);
  } catch {
    throw new InvalidValue('must be a local file with its whole path, as in file:///run/secrets/token');
  }
}
