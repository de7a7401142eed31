import { fileURLToPath } from 'node:url';
import { usesSasl } from '../addresses.js';
import { isKey } from '../keys/table.js';
import { InvalidValue } from '../problems.js';
import { readSmallFile } from '../properties.js';
import type { SaslSettings, SecurityProtocol } from '../settings.js';
import type { Values } from '../values.js';

/** Hedgerow's own logins, by the prefix of their keys. */
const LOGINS = {
  'reader.archive.': { who: 'the archiver', protocolKey: 'reader.archive.security.protocol' },
  'reader.quota.': { who: 'the reader', protocolKey: 'reader.broker.security.protocol' },
} as const;

type Prefix = keyof typeof LOGINS;

export function saslSettings(
  values: Values,
  prefix: Prefix,
  protocol: SecurityProtocol,
): SaslSettings | null {
  const { who, protocolKey } = LOGINS[prefix];
  const mechanismKey = `${prefix}sasl.mechanism` as const;
  const jaasKey = `${prefix}sasl.jaas.config` as const;
  if (!usesSasl(protocol)) {
    const key = values.setKeysUnder(`${prefix}sasl.`).find(isKey);
    if (key) values.fail(key, `is set, but ${protocolKey} is ${protocol}, which has no login`, protocolKey);
    return null;
  }
  const named = values.get(mechanismKey);
  if (named === 'OAUTHBEARER') return { mechanism: named, tokenFile: tokenFile(values, prefix) };
  if (!values.isSet(jaasKey))
    values.fail(jaasKey, `is required for ${who} to log in over ${protocol}`, mechanismKey);
  const login = values.get(jaasKey);
  if (!login) return null;

  const mechanism = named ?? values.derive(mechanismKey, 'PLAIN');
  const moduleName = mechanism === 'PLAIN' ? 'PlainLoginModule' : 'ScramLoginModule';
  const given = login.className.split('.').at(-1);
  if (!named && given === 'ScramLoginModule') {
    values.fail(mechanismKey, 'is required with ScramLoginModule: SCRAM-SHA-256 or SCRAM-SHA-512');
  } else if (given !== moduleName) {
    const other = /^\w+LoginModule$/.test(given ?? '') ? `, not ${given}` : '';
    values.fail(jaasKey, `must name ${moduleName} for ${mechanism}${other}`, mechanismKey);
  }
  const username = login.options.get('username') ?? '';
  const password = login.options.get('password') ?? '';
  if (!username || !password) values.fail(jaasKey, 'needs both username and password', mechanismKey);
  return { mechanism, username, password };
}

function tokenFile(values: Values, prefix: Prefix): string {
  const key = `${prefix}sasl.oauthbearer.token.endpoint.url` as const;
  const url = values.required(key, 'for OAUTHBEARER: give the file:// URL of the token');
  if (!url) return '';
  const readable = (): string => {
    const path = pathOf(url);
    readSmallFile(path);
    return path;
  };
  return values.attempt(key, readable) ?? '';
}

function pathOf(url: string): string {
  try {
    return fileURLToPath(url);
  } catch {
    throw new InvalidValue('must be a local file with its whole path, as in file:///run/secrets/token');
  }
}
