import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:tls';
import { loadConfig } from '@hedgerow/config';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { type Certificates, createCertificates } from '@hedgerow/testkit/services';
import { Authority } from './authority.js';
import { exactSubjectOf } from './subject.js';

const MINUTE_MS = 60_000;
let clients: Certificates;
let brokers: Certificates;

beforeAll(async () => {
  [clients, brokers] = await Promise.all([createCertificates(), createCertificates()]);
});

function settingsFor(subjects, { caFile, caKeyFile } = brokers) {
  const overrides = Object.entries({
    'reader.listeners': 'SSL://127.0.0.1:9192',
    'reader.ssl.keystore.location': clients.server.pkcs12File,
    'reader.ssl.keystore.password': clients.password,
    'reader.ssl.truststore.location': clients.caFile,
    'reader.bootstrap.servers': 'localhost:9093',
    'reader.broker.security.protocol': 'SSL',
    'reader.broker.ssl.truststore.location': caFile,
    'reader.identity.ca.certificate.location': caFile,
    'reader.identity.ca.key.location': caKeyFile,
    'reader.identity.allowed.subjects': subjects,
  }).map((pair) => pair.join('='));
  return loadConfig({ command: 'serve', overrides, env: {} }).config.broker;
}

function authorityFor(subjects, issuer = brokers) {
  const clock = new ManualClock(Date.now());
  return { clock, authority: new Authority(settingsFor(subjects, issuer), clock) };
}

/** As TLS shows a peer's certificate. */
const shown = ({ cert }) => new X509Certificate(cert).toLegacyObject();

/** What a TLS server that trusts only `issuer` gets from these credentials. */
async function seenByBroker(secureContext, { ca, server: { key, cert } } = brokers) {
  const server = createServer({ ca, key, cert, requestCert: true, rejectUnauthorized: false });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = connect({ host: '127.0.0.1', port: server.address().port, secureContext });
  const [socket] = await once(server, 'secureConnection');
  const [refusal, certificate] = [socket.authorizationError, socket.getPeerX509Certificate()];
  client.destroy();
  server.close();
  expect(refusal).toBeFalsy();
  return certificate;
}

it.each(['ec', 'rsa', 'ed25519'])('signs a short-lived client certificate with an %s key', async (type) => {
  const issuer = await createCertificates(type);
  const { authority, clock } = authorityFor('CN=client', issuer);
  const seen = await seenByBroker(authority.identify(shown(clients.client)).credentials(), issuer);
  expect(seen).toMatchObject({ subject: 'CN=client', ca: false, keyUsage: ['1.3.6.1.5.5.7.3.2'] });
  expect(seen.subjectAltName).toBeUndefined();
  expect(Date.parse(seen.validTo)).toBeLessThanOrEqual(clock.epochMs() + 10 * MINUTE_MS);
});

it.each([
  ['/O=Example/CN=orders', 'CN=orders,O=Example'],
  ['/CN=admin,O=Example', 'CN=admin\\,O\\=Example'],
  ['/CN=a+OU=b', 'CN=a+OU=b'],
  ['/CN= #"x";<y>\\\\ ', 'CN=\\ \\#\\"x\\"\\;\\<y\\>\\\\\\ '],
  ['/CN=Zoë 東京', 'CN=Zoë 東京'],
  ['/emailAddress=a@b/CN=x', 'CN=x,1.2.840.113549.1.9.1=#1603614062'],
])('keeps the subject %s byte for byte, and names it %s', async (subject, user) => {
  const certificate = shown(await clients.issue({ subject }));
  const identity = authorityFor(`${user};`).authority.identify(certificate);
  expect(identity.user).toBe(user);
  const seen = await seenByBroker(identity.credentials());
  expect(exactSubjectOf(seen.raw)).toEqual(exactSubjectOf(certificate.raw));
});

it.each([
  ['CN=orders', '/CN=Orders'],
  ['CN=orders', '/CN=orders2'],
  ['CN=orders', '/O=Example/CN=orders'],
  ['CN=orders,O=Example', '/CN=orders,O=Example'],
  ['CN=orders,O=Example', '/CN=orders/O=Example'],
  ['CN=app-*', '/O=Example/CN=app-1'],
  ['CN=app-*', '/CN=app-1+OU=admins'],
  ['CN=app-*,O=Example', '/O=Example/CN=admin/CN=app-1'],
  ['CN=ab*ba', '/CN=aba'],
  ['CN=app-\\*', '/CN=app-1'],
])('under %s, does not speak for %s', async (allowed, subject) => {
  const certificate = shown(await clients.issue({ subject }));
  expect(() => authorityFor(allowed).authority.identify(certificate)).toThrow(
    'is not in reader.identity.allowed.subjects',
  );
});

it('lends its own name to no client, whatever the list allows', async () => {
  const certificate = shown(await clients.issue({ subject: '/O=Example/CN=Hedgerow-Reader' }));
  const { authority } = authorityFor('CN=*');
  expect(() => authority.identify(certificate)).toThrow("the reader's own name");
  expect((await seenByBroker(authority.ownCredentials())).subject).toBe('CN=hedgerow-reader');
});

it('refuses a subject that would change in decoding', async () => {
  const { raw } = shown(await clients.issue({ subject: '/CN=orders' }));
  const at = raw.indexOf('orders');
  const mangled = Buffer.from(raw);
  // A length in the long form, which DER forbids, before one letter fewer.
  mangled.set([0x81, 5, ...Buffer.from('order')], at - 1);
  expect(() => exactSubjectOf(mangled)).toThrow('malformed');
});

it('ends an identity with its certificate, and issues nothing that outlasts it', async () => {
  const { authority, clock } = authorityFor('CN=brief');
  const notAfter = new Date(clock.epochMs() + 2 * MINUTE_MS);
  const certificate = shown(await clients.issue({ subject: '/CN=brief', notAfter }));
  const identity = authority.identify(certificate);
  expect((await seenByBroker(identity.credentials())).validTo).toBe(certificate.valid_to);
  await clock.advance(MINUTE_MS);
  expect(identity.objection()).toBeNull();
  await clock.advance(MINUTE_MS);
  expect(identity.objection()).toBe('The certificate of CN=brief has expired');
  expect(identity.credentials).toThrow('expired');
});

it("ends an identity with its issuer's certificate, but not for a stale copy that the client sends", async () => {
  const { authority, clock } = authorityFor('CN=client');
  const issuedUnder = (endsInMs) => {
    const issuerCertificate = { valid_to: new Date(clock.epochMs() + endsInMs).toUTCString() };
    return authority.identify({ ...shown(clients.client), issuerCertificate });
  };
  const [ending, stale] = [issuedUnder(MINUTE_MS), issuedUnder(-MINUTE_MS)];
  await clock.advance(MINUTE_MS);
  expect([ending.objection(), stale.objection()]).toEqual([expect.stringContaining('expired'), null]);
});

it('reuses a certificate until half of its life is over', async () => {
  const { authority, clock } = authorityFor('CN=client');
  const credentials = () => authority.identify(shown(clients.client)).credentials();
  const first = credentials();
  await clock.advance(4 * MINUTE_MS);
  expect(credentials()).toBe(first);
  await clock.advance(MINUTE_MS);
  expect(credentials()).not.toBe(first);
});

it('follows a reload to a new authority, and to a list that drops a connected client', async () => {
  const { authority } = authorityFor('CN=client');
  const identity = authority.identify(shown(clients.client));
  identity.credentials();
  const renewed = await createCertificates();
  authority.reconfigure(settingsFor('CN=client', renewed));
  await seenByBroker(identity.credentials(), renewed);
  authority.reconfigure(settingsFor('CN=other', renewed));
  expect(identity.objection()).toBe('CN=client is not in reader.identity.allowed.subjects');
  expect(identity.credentials).toThrow('is not in');
});
