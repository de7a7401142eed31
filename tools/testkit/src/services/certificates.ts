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

export type Certificates = Readonly<{
  caFile: string;
  ca: string;
  /** Valid for `localhost` and 127.0.0.1. */
  server: Identity;
  /** Its subject is `CN=client`. */
  client: Identity;
  password: string;
}>;

const PASSWORD = 'test-keystore';

/** A new authority each time, so that a second call gives certificates that the first does not trust. */
export async function createCertificates(): Promise<Certificates> {
  const cwd = tempDir('certificates');
  const openssl = (line: string): Promise<string> => run({ program: 'openssl', args: line.split(' '), cwd });
  const read = (file: string): string => readFileSync(join(cwd, file), 'utf8');
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';

  async function issue(name: string, commonName: string): Promise<Identity> {
    await openssl(`req ${newKey} -keyout ${name}.key -out ${name}.csr -subj /CN=${commonName}`);
    await openssl(
      `x509 -req -in ${name}.csr -CA ca.crt -CAkey ca.key -CAcreateserial -days 2 -extfile names -out ${name}.crt`,
    );
    await openssl(
      `pkcs12 -export -in ${name}.crt -inkey ${name}.key -certfile ca.crt -passout pass:${PASSWORD} -out ${name}.p12`,
    );
    return {
      certFile: join(cwd, `${name}.crt`),
      keyFile: join(cwd, `${name}.key`),
      pkcs12File: join(cwd, `${name}.p12`),
      cert: read(`${name}.crt`),
      key: read(`${name}.key`),
    };
  }

  writeFileSync(join(cwd, 'names'), 'subjectAltName=DNS:localhost,IP:127.0.0.1\n');
  await openssl(
    `req -x509 ${newKey} -keyout ca.key -out ca.crt -days 2 -subj /CN=test-ca -addext keyUsage=keyCertSign`,
  );
  return {
    caFile: join(cwd, 'ca.crt'),
    ca: read('ca.crt'),
    server: await issue('server', 'localhost'),
    client: await issue('client', 'client'),
    password: PASSWORD,
  };
}
