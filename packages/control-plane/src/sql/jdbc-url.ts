import { IndexSetupError } from './database.js';

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'] as const;
type SslMode = (typeof SSL_MODES)[number];

export type JdbcOptions = Readonly<{
  hosts: readonly Readonly<{ host: string; port: number }>[];
  /** Unset means the database that is named like the user. */
  database?: string;
  user?: string;
  password?: string;
  sslMode: SslMode;
  sslRootCertPath?: string;
  sslCertPath?: string;
  sslKeyPath?: string;
  sslPassword?: string;
  searchPath?: string;
  applicationName?: string;
  /** Server options in the form `-c name=value`. */
  serverOptions?: string;
  target: 'any' | 'primary' | 'secondary' | 'preferPrimary' | 'preferSecondary';
  /** Names of the parameters that have no effect here. */
  unknownParameters: readonly string[];
}>;

const TARGETS = new Map<string, JdbcOptions['target']>([
  ['any', 'any'],
  ['primary', 'primary'],
  ['master', 'primary'],
  ['secondary', 'secondary'],
  ['slave', 'secondary'],
  ['preferprimary', 'preferPrimary'],
  ['prefersecondary', 'preferSecondary'],
  ['preferslave', 'preferSecondary'],
]);

const DEFAULT_PORT = 5432;

/** No message repeats any part of the URL, which may hold a password. */
function refuse(cause: string): never {
  throw new IndexSetupError(`The PostgreSQL connection string ${cause}`);
}

function decode(text: string, what: string): string {
  try {
    return decodeURIComponent(text.replaceAll('+', ' '));
  } catch {
    return refuse(`has a broken percent escape in ${what}; write a literal % as %25`);
  }
}

function parseHost(address: string): JdbcOptions['hosts'][number] {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]*))(?::(.*))?$/i.exec(address.trim());
  if (!match) refuse('has a host that is not a name, an IPv4 address or an IPv6 address in brackets');
  const [, ipv6, name, digits = `${DEFAULT_PORT}`] = match;
  const port = Number(digits);
  if (!/^\d+$/.test(digits) || port < 1 || port > 65535) refuse('has a port that is not from 1 to 65535');
  return { host: ipv6 ?? (name || 'localhost'), port };
}

function parseSslMode(sslMode: string | undefined, ssl: string | undefined): SslMode {
  if (sslMode !== undefined) {
    const known = SSL_MODES.find((mode) => mode === sslMode);
    return known ?? refuse(`has an sslmode that is not one of ${SSL_MODES.join(', ')}`);
  }
  if (ssl === undefined || ssl === 'false') return 'prefer';
  return ssl === '' || ssl === 'true' ? 'verify-full' : refuse('has an ssl that is neither true nor false');
}

/** Reads a URL with the meanings and defaults of the PostgreSQL JDBC driver. */
export function parseJdbcUrl(url: string): JdbcOptions {
  const match = /^jdbc:postgresql:(?:\/\/([^/?]*))?\/?([^?]*)(?:\?(.*))?$/is.exec(url.trim());
  if (!match) refuse('must have the form jdbc:postgresql://host:port/database');
  const [, authority = '', path = '', query = ''] = match;
  if (authority.includes('@')) refuse('cannot hold user:password@; use the username and password keys');
  if (path.includes('/')) refuse('has more than one / after the host');

  const parameters = new Map<string, Readonly<{ name: string; value: string }>>();
  for (const pair of query.split('&').filter((part) => part.trim() !== '')) {
    const [rawName = '', ...value] = pair.split('=');
    const name = rawName.trim();
    // An odd name may be the tail of a password that holds an unescaped ampersand.
    const shown = value.length > 0 && /^[a-z]+$/i.test(name) ? name : '(a malformed parameter)';
    parameters.set(name.toLowerCase(), { name: shown, value: decode(value.join('='), shown) });
  }
  const take = (name: string): string | undefined => {
    const value = parameters.get(name)?.value;
    parameters.delete(name);
    return value;
  };
  const takeWord = (name: string): string | undefined => take(name)?.trim().toLowerCase();

  let sslMode = parseSslMode(takeWord('sslmode'), takeWord('ssl'));
  const factory = takeWord('sslfactory')?.replace('org.postgresql.ssl.', '');
  if (factory === 'nonvalidatingfactory') {
    if (sslMode.startsWith('verify')) sslMode = 'require';
  } else if (factory !== undefined && factory !== 'libpqfactory') {
    refuse('names an sslfactory that only a JVM can load; use sslmode and sslrootcert');
  }
  for (const name of ['socketfactory', 'authenticationpluginclassname', 'sslpasswordcallback']) {
    if (parameters.has(name)) refuse(`sets ${parameters.get(name)?.name}, a class that only a JVM can load`);
  }
  for (const name of ['gssencmode', 'channelbinding']) {
    if (parameters.get(name)?.value.trim().toLowerCase() === 'require') {
      refuse(`requires ${parameters.get(name)?.name}, which is not supported; use sslmode=verify-full`);
    }
  }

  return {
    hosts: authority.split(',').map(parseHost),
    database: decode(path, 'the database name') || undefined,
    user: take('user'),
    password: take('password'),
    sslMode,
    sslRootCertPath: take('sslrootcert') || undefined,
    sslCertPath: take('sslcert') || undefined,
    sslKeyPath: take('sslkey') || undefined,
    sslPassword: take('sslpassword'),
    searchPath: take('currentschema') || undefined,
    applicationName: take('applicationname'),
    serverOptions: take('options'),
    target:
      TARGETS.get(takeWord('targetservertype') ?? 'any') ??
      refuse('has a targetServerType that is not any, primary, secondary, preferPrimary or preferSecondary'),
    unknownParameters: [...parameters.values()].map(({ name }) => name),
  };
}
