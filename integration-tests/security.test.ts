import { setTimeout as sleep } from 'node:timers/promises';
import { ErrorCode, Fetch, SaslHandshake } from '@hedgerow/protocol';
import { CLIENTS, type Client, consumeWith } from '@hedgerow/testkit/clients';
import {
  type Certificates,
  createCertificates,
  describeWith,
  eventually,
  freePortBlock,
  type Hedgerow,
  KAFKA_MAJOR,
  type Properties,
  type SaslMechanism,
} from '@hedgerow/testkit/services';
import { archiveProperties, startArchiveAndReader, untilArchived } from './support/archive-rig.js';
import { type DisklessTopic, InklessRig } from './support/inkless-rig.js';
import { setConsumerQuota } from './support/quotas.js';
import { labels } from './support/records.js';
import {
  deleteRecordsAt,
  EARLIEST,
  fetchRequest,
  LATEST,
  type Topic,
  WireClient,
} from './support/wire-client.js';
import { type Login, logIn, unsecuredToken } from './support/wire-login.js';

const MECHANISMS: SaslMechanism[] = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'];
const USERS = { alice: 'alice-secret', describer: 'describer-secret' };
/** SCRAM-SHA-512 sessions are this short. The other mechanisms' last an hour. */
const SHORT_SESSION_MS = 4000;
const RECORDS = labels('store', 'secrets', 0, 20);
const CLOSED = /closed the connection|ECONNRESET|EPIPE/;

function loginOf(username: keyof typeof USERS, mechanism: SaslMechanism = 'PLAIN'): Login {
  const password = mechanism === 'OAUTHBEARER' ? unsecuredToken(username, 600_000) : USERS[username];
  return { mechanism, username, password };
}

// The broker holds none of these records, so any that a client gets has come from the reader.
describeWith(['kafka', 'postgres', 'minio', ...CLIENTS], 'beside a broker with TLS, SASL and ACLs', () => {
  let certificates: Certificates;
  let rig: InklessRig;
  let reader: Hedgerow;
  let secrets: DisklessTopic;
  let others: DisklessTopic;

  beforeAll(async () => {
    certificates = await createCertificates();
    rig = await InklessRig.start({
      security: {
        mechanisms: MECHANISMS,
        users: USERS,
        tls: certificates,
        authorizer: true,
        sessionLifetimeMs: 3_600_000,
      },
      properties: { 'listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms': SHORT_SESSION_MS },
    });
    [reader, secrets, others] = await Promise.all([
      serve(),
      rig.createTopic('secrets'),
      rig.createTopic('others'),
    ]);
    await rig.store(secrets, 0, 20);
    await rig.store(others, 0, 20);
    await rig.kafka.addAcls(
      { user: 'alice', operation: 'READ', topic: '*' },
      { user: 'alice', operation: 'READ', group: '*' },
      { user: 'describer', operation: 'DESCRIBE', topic: 'secrets' },
      { user: 'outsider', operation: 'READ', topic: 'others' },
      { user: 'barred', operation: 'READ', topic: '*' },
      { user: 'barred', operation: 'READ', topic: 'secrets', deny: true },
    );
  }, 240_000);
  afterAll(() => rig?.stop());

  async function serve(overrides: Properties = {}) {
    return rig.serve({
      'reader.bootstrap.servers': rig.kafka.bootstrap,
      'reader.broker.ssl.truststore.location': certificates.caFile,
      'reader.ssl.keystore.location': certificates.server.pkcs12File,
      'reader.ssl.keystore.password': certificates.password,

      'reader.listeners': `SASL_SSL://127.0.0.1:${await freePortBlock()}`,
      ...overrides,
    });
  }

  async function connect(login?: Login, { address } = reader) {
    const client = await WireClient.connect(address, { ca: certificates.ca });
    if (login) await logIn(client, login);
    return client;
  }

  const asSubject = (username: string, lifetimeMs = 600_000): Login => ({
    mechanism: 'OAUTHBEARER',
    username,
    password: unsecuredToken(username, lifetimeMs),
  });

  async function warmCache() {
    const alice = await connect(loginOf('alice'));
    expect(await alice.read(secrets, 0, 20)).toEqual(RECORDS);
    alice.close();
  }

  const nothing = {
    errorCode: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    bytes: Buffer.alloc(0),
    highWatermark: -1n,
  };

  describe.each<[string, () => Topic]>([
    ['name', () => 'secrets'],
    ['id', () => secrets],
  ])('with the cache warm, a fetch by %s gets no records', (by, topic) => {
    it.concurrent('without a login', async () => {
      await warmCache();
      await expect((await connect()).fetch(topic(), 0)).rejects.toThrow(CLOSED);
    });

    it.concurrent('in the middle of a login', async () => {
      await warmCache();
      const client = await connect();
      expect(await client.ask(SaslHandshake, 1, { mechanism: 'PLAIN' })).toMatchObject({ errorCode: 0 });
      // Kafka 3 answers with an error before it hangs up.
      if (KAFKA_MAJOR < 4)
        expect((await client.fetch(topic(), 0).catch(() => null))?.values ?? []).toEqual([]);
      await expect(client.fetch(topic(), 0)).rejects.toThrow(CLOSED);
    });

    it.concurrent.each(MECHANISMS)(
      'after a wrong password or an expired token, with %s',
      async (mechanism) => {
        await warmCache();
        const client = await connect();
        const password = mechanism === 'OAUTHBEARER' ? unsecuredToken('alice', -30_000) : 'wrong';
        await expect(logIn(client, { mechanism, username: 'alice', password })).rejects.toThrow(
          'SASL_AUTHENTICATION_FAILED',
        );
        await expect(client.fetch(topic(), 0)).rejects.toThrow(CLOSED);
      },
    );

    it.concurrent('for a user who may only describe the topic', async () => {
      await warmCache();
      const client = await connect(loginOf('describer'));
      expect(await client.fetch(topic(), 0)).toMatchObject(nothing);
      expect(await client.listOffset('secrets', LATEST)).toMatchObject({ errorCode: 0, offset: 20 });
    });

    it.concurrent.each(['outsider', 'barred'])(
      'for the user %s, who may read another topic',
      async (user) => {
        await warmCache();
        const client = await connect(asSubject(user));
        expect(await client.read(others, 0, 20)).toEqual(labels('store', 'others', 0, 20));
        expect(await client.fetch(topic(), 0)).toMatchObject(nothing);
      },
    );

    it.concurrent('from 5 s after an ACL is revoked at the broker, also in a long poll', async () => {
      const user = `leaver-by-${by}`;
      const own = await rig.createTopic(user);
      const asked = by === 'name' ? own.name : own;
      const acl = { user, operation: 'READ', topic: own.name } as const;
      await Promise.all([rig.store(own, 0, 5), rig.kafka.addAcls(acl)]);
      const [client, poller] = await Promise.all([connect(asSubject(user)), connect(asSubject(user))]);
      for (const each of [client, poller]) expect(await each.read(asked, 0, 5)).toHaveLength(5);
      const poll = poller.fetch(asked, 5, { maxWaitMs: 35_000 });

      await rig.kafka.removeAcls(acl);
      const revokedAt = performance.now();
      let lastServedAt = revokedAt;
      await eventually(async () => {
        const askedAt = performance.now();
        const { values } = await client.fetch(asked, 0);
        if (values.length > 0) lastServedAt = askedAt;
        return values.length === 0;
      });
      expect(lastServedAt - revokedAt).toBeLessThan(5000);
      expect(await client.fetch(asked, 0)).toMatchObject(nothing);

      await sleep(revokedAt + 5100 - performance.now()); // The poller's permission may be a little younger.
      await rig.store(own, 5, 10);
      expect(await poll).toMatchObject(nothing);
    });

    it.concurrent.each<[string, () => Login]>([
      ['the broker’s limit', () => loginOf('alice', 'SCRAM-SHA-512')],
      [
        'the broker’s limit, after a version 0 handshake',
        () => ({ ...loginOf('alice', 'SCRAM-SHA-512'), handshakeVersion: 0 }),
      ],
      ['its token', () => asSubject('alice', SHORT_SESSION_MS)],
    ])('once the session has outlived %s', async (_, login) => {
      await warmCache();
      // Again with a new session, if a busy machine has let this one lapse.
      const { client, expired } = await eventually(async () => {
        const session = { client: await connect(login()), expired: sleep(SHORT_SESSION_MS + 100) };
        expect(await session.client.read(topic(), 0, 20)).toEqual(RECORDS);
        return session;
      });
      await expired;
      await expect(client.fetch(topic(), 0)).rejects.toThrow(CLOSED);
    });
  });

  it.concurrent('judges each user by its own rights on a topic that is too wide to list for each', async () => {
    const wide = await rig.createTopic('wide', { partitions: 101 });
    await rig.store(wide, 0, 5);
    await rig.kafka.addAcls({ user: 'describer', operation: 'DESCRIBE', topic: 'wide' });
    for (const topic of ['wide', wide]) {
      expect(await (await connect(loginOf('alice'))).read(topic, 0, 5)).toEqual(
        labels('store', 'wide', 0, 5),
      );
      for (const login of [loginOf('describer'), asSubject('outsider')]) {
        expect(await (await connect(login)).fetch(topic, 0)).toMatchObject(nothing);
      }
    }
  });

  describe('a permitted user', () => {
    it.concurrent.each(MECHANISMS)(
      'reads with %s, and again after renewing the session',
      async (mechanism) => {
        const client = await connect();
        expect(await logIn(client, loginOf('alice', mechanism))).toBeGreaterThan(0);
        expect(await client.read('secrets', 0, 20)).toEqual(RECORDS);
        expect(await logIn(client, loginOf('alice', mechanism))).toBeGreaterThan(0);
        expect(await client.read('secrets', 0, 20)).toEqual(RECORDS);
      },
    );

    it.concurrent.each(MECHANISMS)('reads with %s after a version 0 handshake', async (mechanism) => {
      const client = await connect({ ...loginOf('alice', mechanism), handshakeVersion: 0 });
      expect(await client.read('secrets', 0, 20)).toEqual(RECORDS);
    });

    it.concurrent('outlasts its first session on one connection by renewing it', async () => {
      const login = loginOf('alice', 'SCRAM-SHA-512');
      const client = await connect(login);
      // A broker allows one renewal a second.
      for (let elapsedMs = 0; elapsedMs <= SHORT_SESSION_MS; elapsedMs += 1500) {
        await sleep(1500);
        await logIn(client, login);
        expect(await client.read(secrets, 0, 20)).toEqual(RECORDS);
      }
    });

    it.concurrent('is cut off when a renewal fails', async () => {
      const client = await connect(loginOf('alice'));
      expect(await client.read(secrets, 0, 20)).toEqual(RECORDS);
      await expect(logIn(client, { ...loginOf('alice'), password: 'wrong' })).rejects.toThrow(
        'SASL_AUTHENTICATION_FAILED',
      );
      await expect(client.fetch(secrets, 0)).rejects.toThrow(CLOSED);
    });

    it.concurrent('gets only the permitted topic of a request that names two', async () => {
      const client = await connect(asSubject('outsider'));
      const partitions = [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1 << 20 }];
      const topics = ['secrets', 'others'].map((topic) => ({ topic, partitions }));
      const leaked: unknown[] = [];
      // Either topic's answer may be ready first, and end a fetch that has nothing yet for the other.
      await eventually(async () => {
        const { responses } = await client.ask(Fetch, 11, { maxWaitMs: 100, minBytes: 1, topics });
        const [denied, permitted] = responses.map(({ partitions: [answer] }) => answer);
        if (denied.records.length > 0 || denied.highWatermark !== nothing.highWatermark) leaked.push(denied);
        expect([denied.errorCode, permitted.records.length > 0]).toEqual([nothing.errorCode, true]);
      });
      expect(leaked).toEqual([]);
      expect(await client.listOffset('secrets', LATEST)).toMatchObject({
        errorCode: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
        offset: -1,
      });
    });
  });

  describe('a real client', () => {
    const connection = (username: keyof typeof USERS, mechanism: SaslMechanism) => ({
      bootstrap: reader.address,
      tls: { caFile: certificates.caFile },
      sasl: { mechanism, username, password: USERS[username] },
      timeoutMs: 100_000,
    });

    it.concurrent.each<[Client, SaslMechanism]>([
      ['java', 'SCRAM-SHA-512'],
      ['franz-go', 'SCRAM-SHA-512'],
      ['kafka-python', 'SCRAM-SHA-256'],
      ['kafkajs', 'OAUTHBEARER'],
      ['kcat', 'PLAIN'],
    ])(
      '%s reads in a group with %s, for longer than the shortest session',
      async (client, mechanism) => {
        const topic = await rig.createTopic(client);
        await rig.store(topic, 0, 5);
        let later: Promise<void> | undefined;
        const { records, errors } = await consumeWith(client, {
          ...connection('alice', mechanism),
          topic: client,
          group: client,
          count: 10,
          onRecord() {
            later ??= sleep(SHORT_SESSION_MS + 500).then(() => rig.store(topic, 5, 10));
          },
        });
        await later;
        expect(errors).toEqual([]);
        expect(records.map(({ value }) => String(value))).toEqual(labels('store', client, 0, 10));
      },
      130_000,
    );

    it.concurrent('is told that it is not authorized, and gets no records', async () => {
      await warmCache();
      const consumed = await consumeWith('franz-go', {
        ...connection('describer', 'PLAIN'),
        topic: 'secrets',
        count: 1,
      });
      expect(consumed).toEqual({
        records: [],
        errors: [expect.stringContaining('TOPIC_AUTHORIZATION_FAILED')],
      });
    });
  });

  describe('TLS', () => {
    it.concurrent('admits only clients with a trusted certificate when one is required', async () => {
      const [strict, stranger] = await Promise.all([
        serve({
          'reader.ssl.client.auth': 'required',
          'reader.ssl.truststore.location': certificates.caFile,
        }),
        createCertificates(),
      ]);
      const readWith = async ({ key, cert }: { key?: string; cert?: string }) => {
        const client = await WireClient.connect(strict.address, { ca: certificates.ca, key, cert });
        await logIn(client, loginOf('alice'));
        return client.read(secrets, 0, 20);
      };
      expect(await readWith(certificates.client)).toEqual(RECORDS);
      await expect(readWith({})).rejects.toThrow(/certificate required|closed|ECONNRESET|EPIPE/);
      await expect(readWith(stranger.client)).rejects.toThrow(/unknown ca|closed|ECONNRESET|EPIPE/);
    });

    it.concurrent('passes no login to a broker whose certificate it does not trust', async () => {
      const wary = await serve({
        'reader.broker.ssl.truststore.location': (await createCertificates()).caFile,
      });
      const client = await WireClient.connect(wary.address, { ca: certificates.ca });
      await expect(logIn(client, loginOf('alice'))).rejects.toThrow(CLOSED);
      await eventually(() => expect(wary.stderr()).toMatch(/Could not reach the broker.*certificate/));
    });

    it.concurrent('does not answer clear text on a TLS listener', async () => {
      await expect(logIn(await WireClient.connect(reader.address), loginOf('alice'))).rejects.toThrow(
        /closed|ECONNRESET|limit/,
      );
    });
  });

  it('guards an archive too, which the archiver fills under its own login', async () => {
    const [database] = await Promise.all([
      rig.postgres.createDatabase(),
      rig.kafka.createTopic('ledger'),
      rig.kafka.addAcls(
        { user: 'alice', operation: 'DESCRIBE_CONFIGS', topic: 'ledger' },
        { user: 'describer', operation: 'DESCRIBE', topic: 'ledger' },
      ),
    ]);
    await rig.produce('ledger', 0, 20);
    const archive = await startArchiveAndReader({
      ...archiveProperties(rig.kafka.bootstrap, database, rig.minio.properties),
      'reader.listeners': `SASL_SSL://127.0.0.1:${await freePortBlock()}`,
      'reader.ssl.keystore.location': certificates.server.pkcs12File,
      'reader.ssl.keystore.password': certificates.password,
      'reader.broker.security.protocol': 'SASL_SSL',
      'reader.broker.ssl.truststore.location': certificates.caFile,
      'reader.archive.topics': 'ledger',
      'reader.archive.ssl.truststore.location': certificates.caFile,
      'reader.archive.sasl.mechanism': 'SCRAM-SHA-256',
      'reader.archive.sasl.jaas.config': `org.apache.kafka.common.security.scram.ScramLoginModule required username="alice" password="${USERS.alice}";`,
    });
    try {
      await untilArchived(database, 'ledger', 20);
      await deleteRecordsAt(rig.kafka.broker().adminAddress, 'ledger', 20);
      const alice = await connect(loginOf('alice'), archive.reader);
      expect(await alice.read('ledger', 0, 20)).toEqual(labels('broker', 'ledger', 0, 20));

      // The archiver's login is in the reader's file, and is lent to nobody.
      await expect((await connect(undefined, archive.reader)).fetch('ledger', 0)).rejects.toThrow(CLOSED);
      const describer = await connect(loginOf('describer'), archive.reader);
      expect(await describer.fetch('ledger', 0)).toMatchObject(nothing);
      expect(await alice.deleteRecords('ledger', 10)).toMatchObject({ errorCode: nothing.errorCode });
      expect(await alice.listOffset('ledger', EARLIEST)).toMatchObject({ errorCode: 0, offset: 0 });
    } finally {
      await Promise.all([archive.archiver.kill(), archive.reader.kill()]);
    }
  });

  it('reads quotas under a login of its own, which it lends to nobody, and holds each user to its own', async () => {
    await rig.kafka.addAcls(
      { user: 'describer', operation: 'DESCRIBE_CONFIGS', cluster: true },
      { user: 'metered', operation: 'READ', topic: 'secrets' },
    );
    await setConsumerQuota(rig.kafka.broker().adminAddress, { user: 'metered' }, 1);
    const metering = await serve({
      'reader.quota.sasl.mechanism': 'SCRAM-SHA-256',
      'reader.quota.sasl.jaas.config': `org.apache.kafka.common.security.scram.ScramLoginModule required username="describer" password="${USERS.describer}";`,
    });
    const isThrottled = async (client: WireClient) =>
      (await client.ask(Fetch, 11, fetchRequest('secrets', 0))).throttleTimeMs > 0;
    const [metered, alice] = await Promise.all(
      [asSubject('metered'), loginOf('alice')].map((login) => connect(login, metering)),
    );
    await eventually(() => isThrottled(metered));
    expect(await alice.read('secrets', 0, 20)).toEqual(RECORDS);
    expect(await isThrottled(alice)).toBe(false);
    await expect((await connect(undefined, metering)).describe('secrets')).rejects.toThrow(CLOSED);
    expect(metering.output()).not.toContain(USERS.describer);
    const readable = async (each: Hedgerow) => (await each.metrics()).sum('hedgerow_quotas_readable');
    expect([await readable(metering), await readable(reader)]).toEqual([1, 0]);
  });

  it('has put no password or token in its log or its metrics', async () => {
    const said = reader.output() + (await reader.metrics()).text;
    const tokenHeader = unsecuredToken('alice', 0).split('.')[0];
    for (const secret of [...Object.values(USERS), certificates.password, tokenHeader]) {
      expect(said).not.toContain(secret);
    }
    expect(reader.logs().filter(({ cause }) => cause === 'internal')).toEqual([]);
  });
});
