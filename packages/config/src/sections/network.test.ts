import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load, problem, scratch, write } from '../testing/load.js';

const serve = { command: 'serve' };
const SERVERS = 'reader.bootstrap.servers';
const PROTOCOL = 'reader.broker.security.protocol';
const at = (name) => join(scratch, name);
const pem = (name) => readFileSync(at(name), 'utf8');

beforeAll(() => {
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd: scratch, stdio: 'pipe' });
  for (const name of ['a', 'b']) {
    openssl(
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`,
    );
  }
  openssl('pkcs12 -export -inkey a.key -in a.crt -passout pass:open -out a.p12');
  openssl('pkcs8 -topk8 -in a.key -passout pass:open -out locked.key');
  write('a.pem', pem('a.key') + pem('a.crt'));
  write('locked.pem', pem('a.crt') + pem('locked.key'));
  write('mixed.pem', pem('a.key') + pem('b.crt'));
  write('a.jks', Buffer.from('feedfeed00000002', 'hex'));
});

describe("the broker's address", () => {
  const several = {
    listeners: 'INTERNAL://:9091,client://:9092,CONTROLLER://:9093',
    'advertised.listeners': 'INTERNAL://kafka:9091,CLIENT://public:19092',
    'listener.security.protocol.map': 'INTERNAL:PLAINTEXT, client:sasl_ssl, CONTROLLER:PLAINTEXT',
    'controller.listener.names': 'CONTROLLER',
  };

  it.each([
    [{ listeners: 'PLAINTEXT://:9092' }, 'localhost', 'PLAINTEXT'],
    [{ listeners: 'SSL://[::1]:9092,C://:9093', 'controller.listener.names': 'c' }, '::1', 'SSL'],
  ])('comes from the only listener in %j', (keys, host, protocol) => {
    expect(load(keys, serve).config.broker).toMatchObject({
      bootstrapServers: [{ host, port: 9092 }],
      protocol,
    });
  });

  it('is never guessed', () => {
    expect(problem(several, serve)).toMatch(/several listeners \(INTERNAL, CLIENT\)/);
    expect(problem({ ...several, 'controller.listener.names': 'CTRL' }, serve)).toMatch(
      /none of them in controller.listener.names/,
    );
    expect(problem({}, serve)).toMatch(/bootstrap.servers: is required/);
    expect(problem({ listeners: 'CLIENT://:9092' }, serve)).toMatch(/no protocol for CLIENT/);
  });

  it.each([
    ['public:19092', 'SASL_SSL'],
    ['127.0.0.1:9092', 'SASL_SSL'],
    ['other-broker:19092', 'SASL_SSL'],
    ['kafka:9091', 'PLAINTEXT'],
  ])('at %s has the protocol of that listener', (servers, protocol) => {
    expect(load({ ...several, [SERVERS]: servers }, serve).config.broker.protocol).toBe(protocol);
  });

  it("cannot be the controller's, nor mix protocols", () => {
    expect(problem({ ...several, [SERVERS]: 'localhost:9093' })).toMatch(/controller/);
    expect(problem({ ...several, [SERVERS]: 'kafka:9091,public:19092' })).toMatch(/different protocols/);
  });

  it("makes the broker's own listeners irrelevant once given", () => {
    const keys = { listeners: 'PLAINTEXT://${strimzi:HOST}:9092', [SERVERS]: 'a:1, b:2' };
    expect(load(keys, serve).config.broker.bootstrapServers).toHaveLength(2);
  });
});

describe('the listener', () => {
  const everywhere = {
    'reader.listeners': 'PLAINTEXT://:9192',
    'reader.advertised.listeners': 'PLAINTEXT://reader:9192',
  };

  it('takes an advertised address and ports for particular brokers', () => {
    expect(
      load({ ...everywhere, 'reader.broker.ports': '1001:9300, 1002:9301' }).config.listener,
    ).toMatchObject({
      bind: { host: '0.0.0.0', port: 9192 },
      advertised: { host: 'reader', port: 9192 },
      brokerPorts: new Map([
        [1001, 9300],
        [1002, 9301],
      ]),
      tls: null,
    });
  });

  it.each([
    [{ 'reader.listeners': 'PLAINTEXT://0.0.0.0:9192' }, /advertised.listeners: is required/],
    [{ 'reader.listeners': 'PLAINTEXT://127.0.0.1:65504' }, /from 1 to 65503/],
    [{ 'reader.listeners': 'CLIENT://127.0.0.1:9192' }, /must start with one of PLAINTEXT/],
    [{ 'reader.listeners': 'PLAINTEXT://a:1,SSL://a:2' }, /one listener/],
    [{ 'reader.listeners': 'PLAINTEXT://127.0.0.1:9092' }, /broker's own address/],
    [{ 'reader.listeners': 'SASL_PLAINTEXT://127.0.0.1:9192' }, /asks for none/],
    [{ 'reader.listeners': 'SSL://127.0.0.1:9192' }, /keystore.location: is required/],
    [{ 'reader.advertised.listeners': 'PLAINTEXT://localhost:9092' }, /broker's own address/],
    [{ 'reader.advertised.listeners': 'SSL://reader:9192' }, /must have the protocol/],
    [{ 'reader.http.listener': '127.0.0.1:9192' }, /as reader.listeners does/],
    [{ 'reader.broker.ports': '1:9300,2:9300' }, /two brokers/],
    [{ 'reader.broker.ports': '1:9192' }, /bootstrap port/],
    [{ 'reader.ssl.keystore.location': 'a.pem' }, /does not turn TLS on/],
    [{ 'reader.broker.ssl.truststore.location': 'a.crt' }, /does not turn TLS on/],
  ])('refuses %j', (keys, cause) => {
    expect(problem({ [SERVERS]: 'localhost:9092', ...keys }, serve)).toMatch(cause);
  });

  it.each(['SSL', 'SASL_SSL'])('never carries off the host in clear text what %s encrypts', (protocol) => {
    const broker = { listeners: `${protocol}://kafka:9093` };
    expect(problem({ ...broker, ...everywhere }, serve)).toMatch(/^reader.listeners.*clear text/);
    expect(
      problem({ ...broker, 'reader.advertised.listeners': 'PLAINTEXT://127.example.com:9192' }, serve),
    ).toMatch(/clear text/);
    expect(load(broker, serve).config.listener.tls).toBeNull();
    const secured = {
      'reader.listeners': `${protocol}://reader:9192`,
      'reader.ssl.keystore.location': at('a.pem'),
    };
    expect(load({ ...broker, ...secured }, serve).config.listener.tls.clientAuth).toBe('none');
  });

  it('cannot promise logins in dev', () => {
    expect(problem({ 'reader.listeners': 'SASL_PLAINTEXT://127.0.0.1:9192' }, { command: 'dev' })).toMatch(
      /no logins/,
    );
  });
});

describe('TLS', () => {
  const listening = (keys) => ({
    'reader.listeners': 'SSL://127.0.0.1:9192',
    ...Object.fromEntries(Object.entries(keys).map(([key, value]) => [`reader.ssl.${key}`, value])),
  });
  const material = (keys) => load(listening(keys)).config.listener.tls.material;
  const keystore = { 'keystore.location': at('a.pem') };

  it("never lends clients the reader's certificate, though the archiver may have its own", () => {
    const keys = { [SERVERS]: 'kafka:9093', 'reader.broker.ssl.keystore.location': at('a.pem') };
    expect(problem({ ...keys, [PROTOCOL]: 'SSL' }, serve)).toMatch(/every client's identity/);
    expect(load({ ...keys, [PROTOCOL]: 'SASL_SSL' }, serve).config.broker.tls.material.cert).toBe(
      pem('a.crt'),
    );
    const archiver = {
      listeners: 'SSL://kafka:9093',
      'reader.archive.topics': 'a',
      'reader.archive.ssl.keystore.location': at('a.pem'),
    };
    const { config } = load(archiver);
    expect([config.broker.tls.material.cert, config.archive.broker.tls.material.cert]).toEqual([
      undefined,
      pem('a.crt'),
    ]);
  });

  it('reads PEM files, encrypted keys and PKCS12', () => {
    expect(material({ ...keystore, 'enabled.protocols': 'tlsv1.3' })).toEqual({
      key: pem('a.key'),
      cert: pem('a.crt'),
      minVersion: 'TLSv1.3',
      maxVersion: 'TLSv1.3',
    });
    expect(material({ 'keystore.location': at('locked.pem'), 'key.password': 'open' }).passphrase).toBe(
      'open',
    );
    expect(material({ 'keystore.location': at('a.p12'), 'keystore.password': 'open' }).pfx).toEqual(
      readFileSync(at('a.p12')),
    );
  });

  it('reads inline PEM whose continued lines have lost their breaks', () => {
    const inline = (text) => text.trim().replaceAll('\n', ' \\\n  ');
    const { key, ca } = material({
      'keystore.key': inline(pem('a.key')),
      'keystore.certificate.chain': inline(pem('a.crt')),
      'truststore.certificates': inline(pem('a.crt') + pem('b.crt')),
    });
    expect(key).toBe(pem('a.key'));
    expect(ca.map((each) => new X509Certificate(each).subject)).toEqual(['CN=a', 'CN=b']);
  });

  it('checks the host name unless told not to', () => {
    const verifies = (keys) =>
      load({ listeners: 'SSL://kafka:9093', ...keys }).config.broker.tls.verifyHostname;
    expect([verifies({}), verifies({ 'reader.broker.ssl.endpoint.identification.algorithm': '' })]).toEqual([
      true,
      false,
    ]);
  });

  it.each([
    [{ 'keystore.location': at('a.jks') }, /JKS.*keytool -importkeystore/],
    [{ ...keystore, 'keystore.type': 'jks' }, /JKS.*keytool -importkeystore/],
    [
      { 'keystore.location': at('a.p12'), 'keystore.password': 'hunter2' },
      /^(?!.*hunter2).*reader.ssl.keystore.password/,
    ],
    [{ 'keystore.location': at('locked.pem') }, /reader.ssl.key.password/],
    [{ 'keystore.location': at('mixed.pem') }, /the one for this key/],
    [{ 'keystore.location': at('a.crt') }, /no PEM private key/],
    [{ 'keystore.location': at('missing.pem') }, /no such file/],
    [{ ...keystore, 'truststore.location': at('a.p12') }, /keytool -list -rfc/],
    [
      {
        ...keystore,
        'truststore.certificates': '-----BEGIN CERTIFICATE----- AAAA -----END CERTIFICATE-----',
      },
      /damaged/,
    ],
    [{ ...keystore, 'client.auth': 'required' }, /any public certificate/],
  ])('refuses mistake %# with its remedy', (keys, cause) => {
    expect(problem(listening(keys))).toMatch(cause);
  });
});
