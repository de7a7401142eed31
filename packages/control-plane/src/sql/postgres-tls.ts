import { createPrivateKey } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { pkcs12Identity } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';
import { IndexSetupError } from './database.js';
import type { JdbcOptions } from './jdbc-url.js';

function load<T>(parameter: string, path: string, parse: (bytes: Buffer) => T): T {
  try {
    return parse(readFileSync(path));
  } catch (error) {
    throw new IndexSetupError(`Cannot use the connection string's ${parameter}, ${path}: ${reasonOf(error)}`);
  }
}

/** The JDBC driver takes PKCS #12, or a certificate with a PKCS #8 key in DER or PEM. */
function clientIdentity({
  sslKeyPath,
  sslCertPath,
  sslPassword: passphrase,
}: JdbcOptions): ConnectionOptions {
  if (sslKeyPath === undefined && sslCertPath === undefined) return {};
  if (sslKeyPath !== undefined && /\.(p12|pfx)$/i.test(sslKeyPath)) {
    return load('sslkey', sslKeyPath, (bytes) => pkcs12Identity(bytes, passphrase));
  }
  if (sslKeyPath === undefined || sslCertPath === undefined) {
    throw new IndexSetupError('The PostgreSQL connection string must set sslcert and sslkey together');
  }
  return {
    cert: load('sslcert', sslCertPath, String),
    key: load('sslkey', sslKeyPath, (key) => {
      const format = key.includes('-----BEGIN') ? 'pem' : 'der';
      return createPrivateKey({ key, format, type: 'pkcs8', passphrase }).export({
        format: 'pem',
        type: 'pkcs8',
      });
    }),
  };
}

function serverCheck({ sslMode, sslRootCertPath }: JdbcOptions): ConnectionOptions {
  if (!sslMode.startsWith('verify')) return { rejectUnauthorized: false };
  const rootPath = sslRootCertPath ?? join(homedir(), '.postgresql', 'root.crt');
  // Public roots prove nothing without the host name, so verify-ca always needs a file.
  if (sslMode === 'verify-full' && sslRootCertPath === undefined && !existsSync(rootPath)) {
    return { rejectUnauthorized: true };
  }
  return {
    rejectUnauthorized: true,
    ca: load('sslrootcert', rootPath, String),
    ...(sslMode === 'verify-ca' && { checkServerIdentity: (): undefined => undefined }),
  };
}

/** The transports that `sslmode` allows, in the order to try them. `false` is clear text. */
export function transportsOf(options: JdbcOptions): (ConnectionOptions | false)[] {
  if (options.sslMode === 'disable') return [false];
  const tls = { ...serverCheck(options), ...clientIdentity(options) };
  if (options.sslMode === 'allow') return [false, tls];
  return options.sslMode === 'prefer' ? [tls, false] : [tls];
}
