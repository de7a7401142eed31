import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './child.js';
import { tempDir } from './paths.js';

export type Identity = Readonly<{
  certFile: string;
  /** Unencrypted PKCS #8. */
  keyFile: string;
  /** The key, the certificate and the CA's certificate, under `Certificates.password`. */
  pkcs12File: string;
  cert: string;
  key: string;
}>;

export type CertificateOrder = Readonly<{
  /** As OpenSSL takes it, with the last part of Kafka's form first: `/O=Example/CN=orders`. */
  subject: string;
  /** Besides `localhost` and 127.0.0.1. */
  hostNames?: readonly string[];
  /** Default: from a day ago, for three days. */
  notBefore?: Date;
  notAfter?: Date;
  /** One more line for OpenSSL, such as `extendedKeyUsage=serverAuth`. */
  extension?: string;
}>;

export type Certificates = Readonly<{
  caFile: string;
  caKeyFile: string;
  ca: string;
  /** Valid for `localhost` and 127.0.0.1. */
  server: Identity;
  /** Its subject is `CN=client`. */
  client: Identity;
  password: string;
  issue(order: CertificateOrder): Promise<Identity>;
}>;

const PASSWORD = 'test-keystore';
const DAY_MS = 86_400_000;
const NEW_KEY = {
  ec: '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes',
  rsa: '-newkey rsa:2048 -nodes',
  ed25519: '-newkey ed25519 -nodes',
} as const;

/** `openssl ca` is the one command that takes a validity in seconds. */
const CA_CONFIG = `[ca]
default_ca = own
[own]
database = issued
new_certs_dir = .
default_md = default
rand_serial = yes
policy = any
x509_extensions = extensions
[any]
[extensions]
`;

const openssl = (cwd: string, line: string, ...more: string[]): Promise<string> =>
  run({ program: 'openssl', args: [...line.split(' '), ...more], cwd });

const opensslTime = (date: Date): string => date.toISOString().replace(/[-:T]|\.\d+/g, '');

async function issue(caFile: string, caKeyFile: string, order: CertificateOrder): Promise<Identity> {
  const { notBefore = new Date(Date.now() - DAY_MS), notAfter = new Date(Date.now() + 2 * DAY_MS) } = order;
  const cwd = tempDir('certificate');
  const names = ['localhost', ...(order.hostNames ?? [])].map((name) => `DNS:${name},`).join('');
  writeFileSync(join(cwd, 'issued'), '');
  writeFileSync(
    join(cwd, 'config'),
    `${CA_CONFIG}subjectAltName=${names}IP:127.0.0.1\n${order.extension ?? ''}\n`,
  );
  await openssl(cwd, `req ${NEW_KEY.ec} -keyout own.key -out own.csr -utf8 -subj`, order.subject);
  const validity = `-startdate ${opensslTime(notBefore)} -enddate ${opensslTime(notAfter)}`;
  await openssl(
    cwd,
    `ca -batch -config config -preserveDN -notext ${validity} -in own.csr -out own.crt`,
    ...['-cert', caFile, '-keyfile', caKeyFile],
  );
  await openssl(
    cwd,
    `pkcs12 -export -in own.crt -inkey own.key -passout pass:${PASSWORD} -out own.p12 -certfile`,
    caFile,
  );
  const [certFile, keyFile] = [join(cwd, 'own.crt'), join(cwd, 'own.key')];
  return {
    certFile,
    keyFile,
    pkcs12File: join(cwd, 'own.p12'),
    cert: readFileSync(certFile, 'utf8'),
    key: readFileSync(keyFile, 'utf8'),
  };
}

/** A new authority each time, so that a second call gives certificates that the first does not trust. */
export async function createCertificates(caKeyType: keyof typeof NEW_KEY = 'ec'): Promise<Certificates> {
  const cwd = tempDir('authority');
  const [caFile, caKeyFile] = [join(cwd, 'ca.crt'), join(cwd, 'ca.key')];
  await openssl(
    cwd,
    `req -x509 ${NEW_KEY[caKeyType]} -keyout ca.key -out ca.crt -days 2 -subj /CN=test-ca -addext keyUsage=keyCertSign`,
  );
  const [server, client] = await Promise.all([
    issue(caFile, caKeyFile, { subject: '/CN=localhost' }),
    issue(caFile, caKeyFile, { subject: '/CN=client' }),
  ]);
  return {
    caFile,
    caKeyFile,
    ca: readFileSync(caFile, 'utf8'),
    server,
    client,
    password: PASSWORD,
    issue: (order) => issue(caFile, caKeyFile, order),
  };
}
