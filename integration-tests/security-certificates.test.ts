import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { createServer, type Server, type TLSSocket } from 'node:tls';
import { pkcs12Identity, tlsConnectOptions } from '@hedgerow/config';
import { ApiVersions } from '@hedgerow/protocol';
import {
  type Certificates,
  createCertificates,
  eventually,
  freePortBlock,
  type Hedgerow,
  type Identity,
  startHedgerow,
} from '@hedgerow/testkit/services';
import { openSocket, WireClient } from './support/wire-client.js';

const CLOSED = /closed|ECONNRESET|EPIPE|alert|disconnected/;
const HOUR_MS = 3_600_000;
let clients: Certificates;
let brokers: Certificates;

beforeAll(async () => {
  [clients, brokers] = await Promise.all([createCertificates(), createCertificates()]);
});

const listener = async () => ({
  'reader.listeners': `SSL://127.0.0.1:${await freePortBlock()}`,
  'reader.ssl.keystore.location': clients.server.pkcs12File,
  'reader.ssl.keystore.password': clients.password,
  'reader.ssl.truststore.location': clients.caFile,
});

async function greet({ address }: Hedgerow, { key, cert }: Partial<Identity>, more = {}): Promise<number> {
  const client = await WireClient.connect(address, { ca: clients.ca, key, cert, ...more });
  return (await client.ask(ApiVersions, 0, {}).finally(() => client.close())).errorCode;
}

describe('with certificates as identities', () => {
  /** Notes who comes to the broker's listener, and passes them on to a broker that has none of its own. */
  let door: Server;
  let visitors: string[];
  let broker: Hedgerow;
  let reader: Hedgerow;

  beforeAll(async () => {
    broker = await startHedgerow('dev');
    const { key, cert } = brokers.server;
    door = createServer(
      { key, cert, ca: brokers.ca, requestCert: true, rejectUnauthorized: false },
      (socket) => {
        const user = socket.authorized ? socket.getPeerCertificate().subject.CN : 'nobody';
        if (user !== 'hedgerow-reader') visitors.push(user);
        const inner = connect(broker.port, '127.0.0.1').on('error', () => {});
        socket
          .on('error', () => {})
          .pipe(inner)
          .pipe(socket);
      },
    );
    await once(door.listen(0, '127.0.0.1'), 'listening');
    reader = await startHedgerow('serve', {
      ...(await listener()),
      'reader.bootstrap.servers': `127.0.0.1:${(door.address() as AddressInfo).port}`,
      'reader.broker.security.protocol': 'SSL',
      'reader.broker.ssl.truststore.location': brokers.caFile,
      'reader.identity.ca.certificate.location': brokers.caFile,
      'reader.identity.ca.key.location': brokers.caKeyFile,
      'reader.identity.allowed.subjects': 'CN=client',
    });
  });

  beforeEach(() => {
    visitors = [];
  });

  afterAll(async () => {
    await Promise.all([reader.kill(), broker.kill()]);
    door.close();
  });

  const issue = (order) => clients.issue({ subject: '/CN=client', ...order });
  const refusals = async () =>
    (await reader.metrics()).sum('hedgerow_connections_dropped_total', { cause: 'certificate' });

  describe.each(['TLSv1.2', 'TLSv1.3'])('over %s', (maxVersion) => {
    it.each<[string, () => Promise<Partial<Identity>>]>([
      ['missing', async () => ({})],
      ['expired', () => issue({ notAfter: new Date(Date.now() - HOUR_MS) })],
      ['not yet valid', () => issue({ notBefore: new Date(Date.now() + HOUR_MS) })],
      ['untrusted', async () => brokers.client],
      ['unlisted', () => issue({ subject: '/CN=admin' })],
      ['for servers only', () => issue({ extension: 'extendedKeyUsage=serverAuth' })],
    ])('a certificate that is %s gets no broker connection, and is counted', async (_, certificate) => {
      const before = await refusals();
      await expect(greet(reader, await certificate(), { maxVersion })).rejects.toThrow(CLOSED);
      expect(await greet(reader, clients.client, { maxVersion })).toBe(0);
      expect(visitors).toEqual(['client']);
      expect(await refusals()).toBe(before + 1);
    });

    it('an earlier session does not stand in for a certificate', async () => {
      const { key, cert } = clients.client;
      let session: Buffer | undefined;
      const first = (await openSocket(reader.address, {
        ca: clients.ca,
        key,
        cert,
        maxVersion,
      })) as TLSSocket;
      if (maxVersion === 'TLSv1.3') [session] = await once(first.resume(), 'session');
      else session = first.getSession();
      first.end();
      await expect(greet(reader, {}, { maxVersion, session })).rejects.toThrow(CLOSED);
      expect(visitors).toEqual([]);
    });
  });

  it('has logged why, and no key', async () => {
    await expect(greet(reader, {})).rejects.toThrow(CLOSED);
    const line = { msg: 'Refused a client connection', reason: 'The client showed no certificate' };
    await eventually(() => expect(reader.logs()).toContainEqual(expect.objectContaining(line)));
    expect(reader.output()).not.toContain('PRIVATE KEY');
  });
});

it('admits a client with no certificate where one is only requested, but not with an untrusted one', async () => {
  const dev = await startHedgerow('dev', { ...(await listener()), 'reader.ssl.client.auth': 'requested' });
  try {
    expect([await greet(dev, {}), await greet(dev, clients.client)]).toEqual([0, 0]);
    await expect(greet(dev, brokers.client)).rejects.toThrow(CLOSED);
  } finally {
    await dev.kill();
  }
});

describe('the authority in a PKCS12 keystore’s own chain', () => {
  const keystore = (prefix: string, { pkcs12File }: Identity) => ({
    [`${prefix}keystore.location`]: pkcs12File,
    [`${prefix}keystore.password`]: brokers.password,
    [`${prefix}truststore.location`]: clients.caFile,
  });

  it('is not trusted for clients', async () => {
    const dev = await startHedgerow('dev', {
      ...(await listener()),
      ...keystore('reader.ssl.', brokers.server),
      'reader.ssl.client.auth': 'required',
    });
    try {
      expect(await greet(dev, clients.client, { ca: brokers.ca })).toBe(0);
      await expect(greet(dev, brokers.client, { ca: brokers.ca })).rejects.toThrow(CLOSED);
    } finally {
      await dev.kill();
    }
  });

  it('is not trusted for brokers', async () => {
    const material = {
      ...pkcs12Identity(readFileSync(brokers.client.pkcs12File), brokers.password),
      ca: [clients.ca],
    };
    const dial = async ({ key, cert }: Identity) => {
      const server = createServer({ key, cert }, (socket) => socket.on('error', () => {}));
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const options = tlsConnectOptions({ material, verifyHostname: true }, '127.0.0.1');
      return openSocket(`127.0.0.1:${(server.address() as AddressInfo).port}`, options)
        .then((socket) => socket.destroy())
        .finally(() => server.close());
    };
    await dial(clients.server);
    await expect(dial(brokers.server)).rejects.toThrow(/certificate/);
  });
});
