import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { reasonOf } from '@hedgerow/runtime';
import { isKey, type Key } from '../keys/table.js';
import { pkcs12Identity } from '../pkcs12.js';
import { InvalidValue } from '../problems.js';
import { readSmallFile } from '../properties.js';
import type { BrokerSettings, TlsMaterial } from '../settings.js';
import type { Values } from '../values.js';

type ClientPrefix = 'reader.broker.ssl.' | 'reader.archive.ssl.' | 'reader.redis.ssl.';
type Prefix = ClientPrefix | 'reader.ssl.';

const SPOKEN_VERSIONS = ['TLSv1.2', 'TLSv1.3'] as const;
const JKS_MAGIC = /^(feedfeed|cececece)$/;
const KEYSTORE_REMEDY =
  'JKS is a format that only a JVM reads. Convert it, and set the type to PKCS12: keytool -importkeystore -srckeystore FILE -destkeystore keystore.p12 -deststoretype PKCS12';
const TRUSTSTORE_REMEDY =
  'a truststore must be PEM, not JKS or PKCS12. Convert it, and set the type to PEM: keytool -list -rfc -keystore FILE > truststore.pem';

export function clientTls(
  values: Values,
  prefix: ClientPrefix,
  enabled: boolean,
  switchKey: Key,
): BrokerSettings['tls'] {
  if (!enabled) return refuseUnusedTls(values, prefix, switchKey);
  return {
    material: tlsMaterial(values, prefix),
    verifyHostname: values.get(`${prefix}endpoint.identification.algorithm`) !== '',
  };
}

/** Whoever sets these keys believes that the connection is encrypted. */
export function refuseUnusedTls(values: Values, prefix: Prefix, switchKey: Key): null {
  const key = values.setKeysUnder(prefix).find(isKey);
  if (key) values.fail(key, `is set, but ${switchKey} does not turn TLS on`, switchKey);
  return null;
}

/** The key that gives this side a certificate of its own, if one does. */
export function identityKey(values: Values, prefix: Prefix): Key | undefined {
  const keys = [
    `${prefix}keystore.location`,
    `${prefix}keystore.key`,
    `${prefix}keystore.certificate.chain`,
  ] as const;
  return keys.find((key) => values.isSet(key));
}

export function tlsMaterial(values: Values, prefix: Prefix): TlsMaterial {
  return { ...identity(values, prefix), ...trust(values, prefix), ...versionRange(values, prefix) };
}

function versionRange(values: Values, prefix: Prefix): TlsMaterial | undefined {
  const enabled = values.get(`${prefix}enabled.protocols`);
  const isCapped = values.get(`${prefix}protocol`) === 'TLSv1.2';
  if (!enabled && !isCapped) return undefined;
  const offered = isCapped ? SPOKEN_VERSIONS.slice(0, 1) : SPOKEN_VERSIONS;
  const versions = offered.filter((version) => enabled?.includes(version) ?? true);
  if (versions.length === 0) {
    const cause = isCapped ? `${prefix}protocol is TLSv1.2` : 'older versions are never spoken';
    values.fail(`${prefix}enabled.protocols`, `must include ${offered.join(' or ')}: ${cause}`);
  }
  return { minVersion: versions[0], maxVersion: versions.at(-1) };
}

function identity(values: Values, prefix: Prefix): TlsMaterial | undefined {
  const blamed = identityKey(values, prefix);
  if (!blamed) return undefined;
  if (values.get(`${prefix}keystore.type`) === 'JKS') {
    values.fail(`${prefix}keystore.type`, KEYSTORE_REMEDY);
    return undefined;
  }
  const problemsBefore = values.findings.problems.length;
  const location = values.get(`${prefix}keystore.location`);
  const inline = [values.get(`${prefix}keystore.key`), values.get(`${prefix}keystore.certificate.chain`)];
  const keyPassword = values.get(`${prefix}key.password`);
  const storePassword = values.get(`${prefix}keystore.password`);
  if (values.findings.problems.length > problemsBefore) return undefined;

  return values.attempt(blamed, () => {
    const fromPem = (pem: string): TlsMaterial => {
      const material = pemIdentity(pem, keyPassword);
      return checked(() => material, `${prefix}key.password`);
    };
    if (!location) return fromPem(inline.join('\n'));
    if (inline.some(Boolean))
      throw new InvalidValue('is set along with an inline key or chain: keep one form');
    const bytes = readSmallFile(location);
    if (JKS_MAGIC.test(bytes.toString('hex', 0, 4))) throw new InvalidValue(KEYSTORE_REMEDY);
    if (bytes.includes('-----BEGIN')) return fromPem(bytes.toString());
    return checked(() => pkcs12Identity(bytes, storePassword ?? keyPassword), `${prefix}keystore.password`);
  });
}

function pemIdentity(pem: string, passphrase: string | undefined): TlsMaterial {
  const [key] = pemBlocks(pem, 'PRIVATE KEY');
  const chain = pemBlocks(pem, 'CERTIFICATE');
  if (!key) throw new InvalidValue('the keystore has no PEM private key');
  if (chain.length === 0) throw new InvalidValue('the keystore has a key but no PEM certificate chain');
  return { key, cert: chain.join(''), passphrase };
}

function checked(load: () => TlsMaterial, passwordKey: string): TlsMaterial {
  try {
    const material = load();
    createSecureContext(material);
    return material;
  } catch (error) {
    const reason = reasonOf(error);
    const remedy = /mismatch/.test(reason)
      ? 'The first certificate must be the one for this key'
      : /unsupported algorithm/.test(reason)
        ? 'Its ciphers are obsolete: export it again with a current keytool or openssl'
        : `Check the keystore and ${passwordKey}`;
    throw new InvalidValue(`cannot be loaded (${reason}). ${remedy}`);
  }
}

function trust(values: Values, prefix: Prefix): TlsMaterial | undefined {
  if (values.get(`${prefix}truststore.type`) !== 'PEM') {
    values.fail(`${prefix}truststore.type`, TRUSTSTORE_REMEDY);
    return undefined;
  }
  const location = values.get(`${prefix}truststore.location`);
  const inline = values.get(`${prefix}truststore.certificates`);
  if (!location && !inline) return undefined;
  return values.attempt(`${prefix}truststore.${location ? 'location' : 'certificates'}`, () => {
    if (location && inline) throw new InvalidValue('is set along with inline certificates: keep one form');
    const ca = pemCertificates(location ? readSmallFile(location).toString() : (inline ?? ''));
    if (ca.length === 0)
      throw new InvalidValue(`holds no PEM certificate${location ? `: ${TRUSTSTORE_REMEDY}` : ''}`);
    return { ca };
  });
}

export function pemCertificates(text: string): string[] {
  const certificates = pemBlocks(text, 'CERTIFICATE');
  certificates.forEach(checkCertificate);
  return certificates;
}

/** `node:tls` skips a damaged authority without a word. */
function checkCertificate(pem: string, index: number): void {
  try {
    new X509Certificate(pem);
  } catch {
    throw new InvalidValue(`its certificate number ${index + 1} is damaged`);
  }
}

/** Restores the line breaks that continued lines lose in a properties file: OpenSSL needs them. */
function pemBlocks(text: string, labelEnding: string): string[] {
  return [...text.matchAll(/-----BEGIN ([A-Z0-9 ]+)-----((?:[^-]|-(?!----))*)-----END \1-----/g)]
    .filter(([, label]) => label?.endsWith(labelEnding))
    .map(([, label, body = '']) => {
      const hasHeaders = body.includes('Proc-Type:');
      const lines = hasHeaders
        ? body.trim()
        : body
            .replace(/\s/g, '')
            .match(/.{1,64}/g)
            ?.join('\n');
      return `-----BEGIN ${label}-----\n${lines}\n-----END ${label}-----\n`;
    });
}
