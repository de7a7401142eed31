import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { InvalidValue } from '../problems.js';
import { readSmallFile } from '../properties.js';
import type { IdentitySettings, SecurityProtocol } from '../settings.js';
import type { Values } from '../values.js';
import { pemCertificates } from './tls.js';

const CERTIFICATE = 'reader.identity.ca.certificate.location';
const KEY = 'reader.identity.ca.key.location';
const PASSWORD = 'reader.identity.ca.key.password';
const SUBJECTS = 'reader.identity.allowed.subjects';
const CLIENT_AUTH = 'reader.ssl.client.auth';
const PURPOSE = 'for client certificates to be identities';

export function usesIdentities(values: Values): boolean {
  return ([CERTIFICATE, KEY, PASSWORD, SUBJECTS] as const).some((key) => values.isSet(key));
}

export function identitySettings(values: Values, broker: SecurityProtocol): IdentitySettings | undefined {
  if (!usesIdentities(values)) return undefined;
  if (values.get('reader.listeners').protocol !== 'SSL') {
    values.fail('reader.listeners', `must be SSL ${PURPOSE}`);
  }
  if (broker !== 'SSL') {
    values.fail(
      'reader.broker.security.protocol',
      `must be SSL ${PURPOSE}: over ${broker} they name no user`,
    );
  }
  if ((values.get(CLIENT_AUTH) ?? 'required') !== 'required') {
    values.fail(CLIENT_AUTH, `must be required ${PURPOSE}`);
  }
  const allows = values.required(
    SUBJECTS,
    `${PURPOSE}: the authority could speak for anyone, super users too`,
  );
  const certificateFile = values.required(CERTIFICATE, PURPOSE);
  const keyFile = values.required(KEY, PURPOSE);
  const chain = certificateFile && values.attempt(CERTIFICATE, () => readChain(certificateFile));
  const key = chain && keyFile && values.attempt(KEY, () => readKey(keyFile, values.get(PASSWORD), chain[0]));
  return allows && chain && key ? { chain, key, allows } : undefined;
}

function readChain(file: string): [string, ...string[]] {
  const [own, ...above] = pemCertificates(readSmallFile(file).toString());
  if (!own) throw new InvalidValue('holds no PEM certificate');
  const { ca, validTo } = new X509Certificate(own);
  if (!ca) throw new InvalidValue("starts with a certificate that is not an authority's");
  if (Date.parse(validTo) < Date.now()) throw new InvalidValue(`expired on ${validTo}`);
  return [own, ...above];
}

function readKey(file: string, passphrase: string | undefined, certificate: string): KeyObject {
  const pem = readSmallFile(file);
  let key: KeyObject;
  try {
    key = createPrivateKey({ key: pem, passphrase: passphrase ?? '' });
  } catch {
    throw new InvalidValue(`is not a PEM private key, or ${PASSWORD} does not open it`);
  }
  if (!['rsa', 'ec', 'ed25519'].includes(key.asymmetricKeyType ?? '')) {
    throw new InvalidValue('must be an RSA, EC or Ed25519 key');
  }
  if (!new X509Certificate(certificate).checkPrivateKey(key)) {
    throw new InvalidValue(`is not the key of the first certificate in ${CERTIFICATE}`);
  }
  return key;
}
