import { type Certificates, createCertificates } from '@hedgerow/testkit/services';
import { load, problem, refusal } from '../testing/load.js';

let authority: Certificates;
let withTls: Record<string, string>;
let withIdentities: Record<string, string>;

beforeAll(async () => {
  authority = await createCertificates();
  withTls = {
    'reader.listeners': 'SSL://0.0.0.0:9192',
    'reader.advertised.listeners': 'SSL://kafka.example.com:443',
    'reader.ssl.keystore.location': authority.server.pkcs12File,
    'reader.ssl.keystore.password': authority.password,
    'reader.bootstrap.servers': 'broker.example.com:9093',
    'reader.broker.security.protocol': 'SSL',
  };
  withIdentities = {
    ...withTls,
    'reader.ssl.truststore.location': authority.caFile,
    'reader.identity.ca.certificate.location': authority.caFile,
    'reader.identity.ca.key.location': authority.caKeyFile,
    'reader.identity.allowed.subjects': 'CN=orders',
  };
});

describe('identities', () => {
  it('require client certificates, and take subjects as a person writes them', () => {
    const subjects = ' User:cn = orders , O=Example ;CN=Smith\\\\, J*;CN=Zo\\\\C3\\\\AB; ';
    const { listener, broker } = load({
      ...withIdentities,
      'reader.identity.allowed.subjects': subjects,
    }).config;
    const allows = (...parts) => broker.identity.allows(parts.map(([type, value]) => [{ type, value }]));
    expect(listener.tls.clientAuth).toBe('required');
    expect(allows(['CN', 'orders'], ['O', 'Example'])).toBe(true);
    expect(allows(['CN', 'Smith, Jo'])).toBe(true);
    expect(allows(['CN', 'Zoë'])).toBe(true);
    expect([allows(['CN', 'orders']), allows()]).toEqual([false, false]);
  });

  it.each([
    ['allowed.subjects', () => ' ; ', /must be a list of certificate subjects/],
    ['allowed.subjects', () => '*', /must list subjects/],
    ['allowed.subjects', () => 'CN=Smith, Jo', /write a comma within a value as/],
    ['allowed.subjects', () => 'EMAILADDRESS=a@b', /prints as a number/],
    ['ca.certificate.location', () => authority.client.certFile, /not an authority's/],
    ['ca.key.location', () => authority.client.keyFile, /not the key of the first certificate/],
    ['ca.key.location', () => authority.caFile, /not a PEM private key/],
  ])('are refused with a bad %s', (name, value, message) => {
    const key = `reader.identity.${name}`;
    const found = problem({ ...withIdentities, [key]: value() });
    expect(found).toContain(key);
    expect(found).toMatch(message);
  });

  it.each([
    ['reader.ssl.client.auth', 'requested', /must be required/],
    ['reader.broker.security.protocol', 'SASL_SSL', /must be SSL/],
  ])('are refused with %s=%s', (key, value, message) => {
    expect(problem({ ...withIdentities, [key]: value })).toMatch(message);
  });

  it.each([
    ['reader.identity.allowed.subjects', /is required/],
    ['reader.ssl.truststore.location', /any public certificate would do/],
  ])('are refused without %s', (key, message) => {
    const { [key]: _, ...others } = withIdentities;
    expect(problem(others)).toMatch(message);
  });
});

describe('one port', () => {
  const KEY = 'reader.advertised.broker.host';

  it.each([
    [{ [KEY]: 'kafka.example.com' }, /with \{id\} in it/],
    [{ [KEY]: 'b{id}' }, /a dot/],
    [{ [KEY]: '10.0.0.{id}' }, /a dot/],
    [{ [KEY]: 'b{id}.example.com', 'reader.broker.ports': '1:9300' }, /all share one port/],
    [
      { [KEY]: 'b{id}.example.com', 'reader.advertised.listeners': 'SSL://b0.example.com:443' },
      /bootstrap name/,
    ],
  ])('is refused with %j', (keys, message) => {
    expect(problem({ ...withTls, ...keys })).toMatch(message);
  });

  it('needs TLS', () => {
    expect(refusal({ [KEY]: 'b{id}.example.com' }).message).toMatch(/needs SSL or SASL_SSL/);
  });
});

it('serves on after SIGTERM by default only where a load balancer could be', () => {
  expect([withTls, {}].map((keys) => load(keys).config.listener.shutdownDelayMs)).toEqual([5000, 0]);
});
