import { join } from 'node:path';
import {
  type Certificates,
  createCertificates,
  freePort,
  freePortBlock,
  type Properties,
  runHedgerow,
  tempDir,
  writeProperties,
} from '@hedgerow/testkit/services';

describe('serve, given unsafe settings,', () => {
  let certificates: Certificates;
  let own: string;
  let forClients: string;
  let forBrokers: string;
  let safe: Properties;

  beforeAll(async () => {
    certificates = await createCertificates();
    const ports = [await freePortBlock(), await freePort(), await freePort(), await freePort()];
    const addresses = ports.map((port) => `127.0.0.1:${port}`);
    [own, forClients, forBrokers] = addresses;
    safe = {
      listeners: `CLIENTS://${forClients},BROKERS://${forBrokers}`,
      'listener.security.protocol.map': 'CLIENTS:SASL_SSL,BROKERS:PLAINTEXT',
      'reader.bootstrap.servers': forClients,
      'reader.listeners': `SASL_SSL://${own}`,
      'reader.http.listener': addresses[3],
      'reader.ssl.keystore.location': certificates.server.pkcs12File,
      'reader.ssl.keystore.password': certificates.password,
    };
  });

  it.concurrent.each<[string, () => Properties, RegExp]>([
    [
      'guess among the broker’s listeners',
      () => ({ 'reader.bootstrap.servers': undefined }),
      /reader\.bootstrap\.servers.*several listeners/,
    ],
    [
      'lend clients its certificate',
      () => ({
        'listener.security.protocol.map': 'CLIENTS:SSL,BROKERS:PLAINTEXT',
        'reader.listeners': `SSL://${own}`,
        'reader.broker.ssl.keystore.location': certificates.client.pkcs12File,
        'reader.broker.ssl.keystore.password': certificates.password,
      }),
      /reader\.broker\.ssl\.keystore\.location.*every client's identity/,
    ],
    [
      'carry off the host in clear text what the broker encrypts',
      () => ({
        'reader.ssl.keystore.location': undefined,
        'reader.ssl.keystore.password': undefined,
        'reader.listeners': `SASL_PLAINTEXT://${own}`,
        'reader.advertised.listeners': 'SASL_PLAINTEXT://reader.invalid:9192',
      }),
      /reader\.advertised\.listeners.*in clear text/,
    ],
    [
      'promise logins that the broker does not ask for',
      () => ({ 'reader.bootstrap.servers': forBrokers }),
      /reader\.listeners.*asks for none/,
    ],
    [
      'admit any public certificate',
      () => ({ 'reader.ssl.client.auth': 'required' }),
      /reader\.ssl\.client\.auth.*needs reader\.ssl\.truststore/,
    ],
    [
      'leave TLS keys unused',
      () => ({ 'reader.listeners': `SASL_PLAINTEXT://${own}` }),
      /reader\.ssl\.keystore.*does not turn TLS on/,
    ],
  ])('refuses to %s', async (_, overrides, message) => {
    const file = join(tempDir('refused'), 'server.properties');
    writeProperties(file, { ...safe, ...overrides() });
    const { code, stderr } = await runHedgerow(['serve', file]);
    expect(stderr).toMatch(message);
    expect(stderr).not.toContain(certificates.password);
    expect(code).toBe(1);
  });
});
