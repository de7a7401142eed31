import { load, problem } from '../testing/load.js';

const asArchiver = { command: 'archive' };
const pasted = (keys) =>
  Object.fromEntries(
    Object.entries({
      topics: 'orders',
      'bootstrap.servers': 'kafka:9093',
      'security.protocol': 'SASL_SSL',
      'sasl.mechanism': 'PLAIN',
      'sasl.jaas.config': 'PlainLoginModule required username="a" password="b";',
      ...keys,
    }).map(([key, value]) => [`reader.archive.${key}`, value]),
  );

describe("a Java client's file under the archiver's prefix", () => {
  it.each([
    [{ 'ssl.protocol': 'TLSv1.2' }, 'TLSv1.2'],
    [{ 'ssl.enabled.protocols': 'TLSv1.2,TLSv1.1,TLSv1' }, 'TLSv1.2'],
    [{ 'ssl.protocol': 'TLSv1.3', 'ssl.enabled.protocols': 'TLSv1.2, TLSv1.3' }, 'TLSv1.3'],
  ])('with %j speaks TLS from 1.2 to %s', (keys, maxVersion) => {
    const { tls } = load(pasted(keys), asArchiver).config.archive.broker;
    expect(tls.material).toEqual({ minVersion: 'TLSv1.2', maxVersion });
  });

  it.each(['sasl.kerberos.service.name', 'client.dns.lookup', 'session.timeout.ms', 'acks'])(
    'may hold %s, which is ignored with a warning',
    (key) => {
      expect(load(pasted({ [key]: '1' }), asArchiver).warnings).toMatchObject([
        { key: `reader.archive.${key}`, message: expect.stringMatching(/^is ignored/) },
      ]);
    },
  );

  it.each([
    [{ 'ssl.enabled.protocols': 'TLSv1.1' }, /older versions are never spoken/],
    [{ 'sasl.mechanism': 'GSSAPI', 'sasl.kerberos.service.name': 'kafka' }, /cannot log in with Kerberos/],
    [{ 'sasl.client.callback.handler.class': 'com.example.Handler' }, /only a JVM/],
    [{ 'ssl.cipher.suites': 'TLS_AES_256_GCM_SHA384' }, /--tls-cipher-list/],
  ])('with %j is refused for the true cause', (keys, cause) => {
    expect(problem(pasted(keys), asArchiver)).toMatch(cause);
  });
});
