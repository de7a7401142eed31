import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ErrorCode,
  encodeBatch,
  Fetch,
  IncrementalAlterConfigs,
  Metadata,
  totalBytes,
} from '@hedgerow/protocol';
import { consumeInShareGroup, consumeWith, startProducer } from '@hedgerow/testkit/clients';
import {
  createCertificates,
  describeWith,
  eventually,
  freePort,
  type Identity,
  KAFKA_VERSION,
  type Properties,
  runHedgerow,
  tempDir,
  writeProperties,
} from '@hedgerow/testkit/services';
import { BOOTSTRAP_HOST, GatewayRig, hostOf, NODE_IDS } from './support/gateway-rig.js';
import { setConsumerQuota } from './support/quotas.js';
import { labels, range } from './support/records.js';
import { fetchRequest, type WireClient, withWireClient } from './support/wire-client.js';

const CLOSED = /closed|ECONNRESET|EPIPE|alert|disconnected/;
const SECRETS = labels('archive', 'secrets', 0, 3);
const BACKLOG = range(0, 60).map((offset) => String(offset).padEnd(100_000));
const DENIED = { errorCode: ErrorCode.TOPIC_AUTHORIZATION_FAILED, values: [] };
const GROUP_RESOURCE = 32;
const LONG_MS = 300_000;

/** As OpenSSL takes each, and as Kafka names it. */
const ODD_SUBJECTS = [
  ['/O=Example, Inc./CN=Smith, Jo', 'CN=Smith\\, Jo,O=Example\\, Inc.'],
  ['/DC=com/DC=example/OU=a/OU=b/CN=several', 'CN=several,OU=b,OU=a,DC=example,DC=com'],
  ['/O=Example/CN=multi+UID=7+OU=x', 'OU=x+CN=multi+UID=7,O=Example'],
  ['/O=Odd/CN=# "a"\\+b=c;<d>\\\\ ', 'CN=\\# \\"a\\"\\+b\\=c\\;\\<d\\>\\\\\\ ,O=Odd'],
  ['/emailAddress=a@b/CN=Zoë 東京', 'CN=Zoë 東京,1.2.840.113549.1.9.1=#1603614062'],
];

describeWith(
  ['kafka', 'haproxy', 'nss-wrapper', 'kcat', 'java'],
  'three brokers and two readers behind one port, with certificates as identities',
  () => {
    const ALLOWED = ['CN=app-*', 'CN=*,OU=Mapped', ...ODD_SUBJECTS.map(([, user]) => user)];
    let rig: GatewayRig;
    let owner: Identity;

    const issue = (subject: string, order = {}) => rig.clientAuthority.issue({ subject, ...order });
    const mayRead = (user: string, topic = 'archived-secrets') =>
      rig.kafka.addAcls({ user, operation: 'READ', topic });
    const logged = (reason: RegExp, reader = rig.readers[0]) =>
      eventually(() =>
        expect(reader.logs().map((line) => line.reason)).toContainEqual(expect.stringMatching(reason)),
      );

    beforeAll(async () => {
      rig = await GatewayRig.start(ALLOWED, {
        'ssl.principal.mapping.rules': 'RULE:^CN=(.*),OU=Mapped$/$1/L,DEFAULT',
        'group.share.enable': true,
        'group.share.min.heartbeat.interval.ms': 500,
        'group.share.heartbeat.interval.ms': 500,
      });
      const { adminAddress } = rig.kafka.broker();
      [owner] = await Promise.all([
        issue('/CN=app-owner'),
        rig.kafka.addAcls(
          { user: 'CN=app-owner', operation: 'ALL', topic: '*' },
          { user: 'CN=app-owner', operation: 'READ', group: '*' },
        ),
        // In turn, so that they share no object, and reading one does not cache the other.
        rig.archive('archived-secrets', SECRETS).then(() => rig.archive('archived-backlog', BACKLOG)),
        setConsumerQuota(adminAddress, { user: 'greedy' }, 20_000),
      ]);
    }, LONG_MS);

    afterAll(async () => {
      const internal = rig.readers
        .flatMap((reader) => reader.logs())
        .filter(({ cause }) => cause === 'internal');
      await rig.stop();
      expect(internal).toEqual([]);
    });

    it(
      'lose, repeat and fail nothing for kafkajs, kcat and Java while the readers restart in turn',
      async () => {
        const [topic, perProducer] = ['archived-rolling', 400];
        const clients = ['kafkajs', 'kcat', 'java'] as const;
        await rig.kafka.createTopic(topic, { replicas: NODE_IDS.map((nodeId) => [nodeId]) });
        const options = { ...rig.connectionOf(owner), topic };
        const heardFrom = clients.map(() => new Set<string>());
        const consumers = clients.map((client, place) =>
          consumeWith(client, {
            ...options,
            group: `rolling-${client}`,
            count: clients.length * perProducer,
            timeoutMs: LONG_MS / 2,
            onRecord: ({ value }) => heardFrom[place].add(String(value).split(' ')[0]),
          }),
        );
        const producers = clients.map((client) => startProducer(client, options));
        let sent = 0;
        const sendOne = (): void => {
          // kcat takes its input a kilobyte at a time.
          for (const [place, client] of clients.entries())
            producers[place].send(`${client} ${sent}`.padEnd(1024));
          sent++;
        };
        while (sent < 20) sendOne();
        await eventually(() => heardFrom.every(({ size }) => size === clients.length), LONG_MS / 3);

        for (const [place, reader] of rig.readers.entries()) {
          const isUp = async () => (await rig.haproxy.backends())[place].up;
          const last = sent + 150;
          expect((await reader.metrics()).sum('hedgerow_connections')).toBeGreaterThan(0);
          reader.signal('SIGTERM');
          for (; reader.child.running; await sleep(25)) if (sent < last) sendOne();
          expect(await reader.exited()).toEqual({ code: 0, signal: null });
          expect(await isUp()).toBe(false);
          await reader.start();
          await eventually(isUp);
        }
        while (sent < perProducer) sendOne();

        expect(await Promise.all(producers.map((producer) => producer.end()))).toEqual([[], [], []]);
        const all = clients.flatMap((client) => range(0, perProducer).map((n) => `${client} ${n}`)).sort();
        for (const [place, { records, errors }] of (await Promise.all(consumers)).entries()) {
          const client = clients[place];
          // kcat reports every lost connection, which fails no call.
          const failures = errors.filter(
            (line) => client !== 'kcat' || !/connect|transport|are down/i.test(line),
          );
          expect({ client, failures }).toEqual({ client, failures: [] });
          expect(records.map(({ value }) => String(value).trim()).sort()).toEqual(all);
        }
        const ends = await rig.kafka.admin((admin) => admin.fetchTopicOffsets(topic));
        expect(ends.reduce((sum, { high }) => sum + Number(high), 0)).toBe(all.length);
        expect(ends.map(({ high }) => high)).not.toContain('0');
      },
      LONG_MS,
    );

    describe('a host name', () => {
      it('leads to its own broker, whatever the id, on the one port', async () => {
        await rig.kafka.createTopic('places', { replicas: NODE_IDS.map((nodeId) => [nodeId]) });
        const { brokers } = await (await rig.connect(owner, BOOTSTRAP_HOST)).ask(Metadata, 12, {
          topics: [],
        });
        expect(brokers.toSorted((a, b) => a.nodeId - b.nodeId)).toMatchObject(
          NODE_IDS.map((nodeId) => ({ nodeId, host: hostOf(nodeId), port: rig.haproxy.port })),
        );
        for (const [partition, nodeId] of NODE_IDS.entries()) {
          const client = await rig.connect(owner, hostOf(nodeId));
          expect(await client.fetch('places', 0, { partition })).toMatchObject({ errorCode: 0 });
        }
      });

      it.each([
        ['other.kafka.test', /host name other\.kafka\.test is neither/],
        [hostOf(7), /lists no broker for the address that the client dialled \(7\)/],
      ])('such as %s is refused, with a log line', async (name, reason) => {
        await expect(rig.connect(owner, name).then((client) => client.describe('places'))).rejects.toThrow(
          CLOSED,
        );
        await logged(reason);
      });
    });

    describe('with the cache warm', () => {
      beforeAll(async () => {
        expect(await (await rig.connect(owner)).read('archived-secrets', 0, 3)).toEqual(SECRETS);
      });

      it('each user gets exactly its own rights', async () => {
        const [reading, writing] = await Promise.all(
          ['/CN=app-reading', '/CN=app-writing'].map(async (subject) => rig.connect(await issue(subject))),
        );
        await rig.kafka.createTopic('inbox', { replicas: [[1]] });
        await rig.kafka.addAcls({ user: 'CN=app-writing', operation: 'WRITE', topic: 'inbox' });
        await mayRead('CN=app-reading');
        const batch = encodeBatch([{ value: 'hello' }], { timestamp: BigInt(Date.now()) });
        await eventually(async () => expect(await reading.read('archived-secrets', 0, 3)).toEqual(SECRETS));
        expect(await eventually(() => writing.produce('inbox', batch))).toBe(0);
        expect(await reading.fetch('archived-backlog', 0)).toMatchObject(DENIED);
        expect(await writing.fetch('archived-secrets', 0)).toMatchObject(DENIED);
        expect(await writing.fetch('inbox', 0)).toMatchObject(DENIED);
        await expect(reading.produce('inbox', batch)).rejects.toThrow('TOPIC_AUTHORIZATION_FAILED');
      });

      it.each(ODD_SUBJECTS)(
        'the subject %s is the user %s, for the broker and the reader',
        async (subject, user) => {
          const identity = await issue(subject);
          expect(await (await rig.connect(identity)).fetch('archived-secrets', 0)).toMatchObject(DENIED);
          await mayRead(user);
          await eventually(async () =>
            expect(await (await rig.connect(identity)).read('archived-secrets', 0, 3)).toEqual(SECRETS),
          );
        },
      );

      it('a value that spells out more parts does not get their rights', async () => {
        await mayRead('CN=app-x,O=Example');
        const client = await rig.connect(await issue('/CN=app-x,O=Example'));
        expect(await client.fetch('archived-secrets', 0)).toMatchObject(DENIED);
      });

      it('an identity ends when its certificate does', async () => {
        await mayRead('CN=app-brief');
        let notAfter = new Date();
        // Again with a new certificate, if a busy machine has let this one lapse.
        const client = await eventually(async () => {
          notAfter = new Date(Math.ceil(Date.now() / 1000) * 1000 + 2000);
          const brief = await rig.connect(await issue('/CN=app-brief', { notAfter }));
          expect(await brief.read('archived-secrets', 0, 3)).toEqual(SECRETS);
          return brief;
        });
        await client.connection.closed;
        expect(Date.now()).toBeGreaterThanOrEqual(notAfter.getTime());
        await logged(/certificate of CN=app-brief has expired/);
      });

      it('an identity ends when a reload takes it off the list, and others go on', async () => {
        const [subject] = ODD_SUBJECTS[0];
        const reader = rig.readers[1];
        const [dropped, kept] = await Promise.all(
          [await issue(subject), owner].map((identity) => rig.connect(identity, hostOf(1), reader)),
        );
        for (const client of [dropped, kept]) await client.describe('archived-secrets');
        await rig.reload(reader, 'reader.identity.allowed.subjects=CN=app-*');
        await dropped.connection.closed;
        expect(await kept.read('archived-secrets', 0, 3)).toEqual(SECRETS);
      });
    });

    describe('check', () => {
      async function findingsWith(overrides: Properties) {
        const file = join(tempDir('check'), 'hedgerow.properties');
        const listener = `SSL://127.0.0.1:${await freePort()}`;
        writeProperties(file, {
          ...rig.properties,
          'reader.listeners': listener,
          'reader.advertised.listeners': listener,
          'reader.http.listener': `127.0.0.1:${await freePort()}`,
          ...overrides,
        });
        const { findings } = JSON.parse((await runHedgerow(['check', file, '--json'])).stdout);
        return findings.filter(({ subject }) => subject === 'broker' || subject === 'quotas');
      }

      it("reads the brokers and their quotas under the reader's own name", async () => {
        expect(await findingsWith({})).toMatchObject([
          { status: 'ok', detail: expect.stringContaining('3 brokers') },
          { status: 'ok', detail: 'The broker has 1 consumer quota' },
        ]);
      });

      it('says that the broker wants a certificate when the reader has none', async () => {
        const keys = Object.keys(rig.properties).filter((key) => key.startsWith('reader.identity.'));
        expect(await findingsWith(Object.fromEntries(keys.map((key) => [key, undefined])))).toMatchObject([
          {
            status: 'failed',
            detail: 'The broker requires a client certificate, and the reader has none to show',
            remedy: expect.stringContaining('reader.identity.*'),
          },
        ]);
      });

      it('says that the broker does not trust the authority', async () => {
        const { caFile, caKeyFile } = await createCertificates();
        const stranger = {
          'reader.identity.ca.certificate.location': caFile,
          'reader.identity.ca.key.location': caKeyFile,
        };
        expect(await findingsWith(stranger)).toMatchObject([
          {
            status: 'failed',
            detail: 'The broker does not trust the client certificate from reader.identity.ca.*',
          },
        ]);
      });
    });

    describe('side by side', () => {
      const hasShareGroups = KAFKA_VERSION.localeCompare('4.1', 'en', { numeric: true }) >= 0;

      (hasShareGroups ? it.concurrent : it.skip)(
        'a share consumer reads from every broker',
        async () => {
          const [topic, group] = ['jobs', 'workers'];
          await rig.kafka.createTopic(topic, { replicas: NODE_IDS.map((nodeId) => [nodeId]) });
          const configs = [{ name: 'share.auto.offset.reset', configOperation: 0, value: 'earliest' }];
          const resources = [{ resourceType: GROUP_RESOURCE, resourceName: group, configs }];
          await withWireClient(rig.kafka.broker().adminAddress, (broker) =>
            broker.ask(IncrementalAlterConfigs, 1, { resources, validateOnly: false }),
          );
          for (const [partition, nodeId] of NODE_IDS.entries()) {
            const batch = encodeBatch([{ value: `job ${partition}` }], { timestamp: BigInt(Date.now()) });
            await (await rig.connect(owner, hostOf(nodeId))).produce(topic, batch, partition);
          }
          const { code, stdout } = await consumeInShareGroup({
            ...rig.connectionOf(owner),
            topic,
            group,
            count: 3,
            timeoutMs: LONG_MS / 2,
          });
          expect([code, stdout.match(/job \d/g)?.sort()]).toEqual([0, ['job 0', 'job 1', 'job 2']]);
          const scrapes = await Promise.all(rig.readers.map((reader) => reader.metrics()));
          const relayed = (api: string) =>
            scrapes.some((each) => each.sum('hedgerow_requests_total', { api }) > 0);
          expect(['ShareFetch', 'ShareAcknowledge'].filter(relayed)).toHaveLength(2);
        },
        LONG_MS,
      );

      it.concurrent(
        "the broker's quota binds served reads, spares others, and is lifted within 30 s",
        async () => {
          const topic = 'archived-backlog';
          await mayRead('greedy', topic);
          const identity = await issue('/OU=Mapped/CN=Greedy');
          const fetchFirst = async (client: WireClient) => {
            // A fetch that ran out of time before it had found its rows would not be throttled.
            const request = fetchRequest(topic, 0, { maxWaitMs: 20_000 });
            const { throttleTimeMs, responses } = await client.ask(Fetch, 11, request);
            return { throttleTimeMs, bytes: totalBytes(responses[0]?.partitions[0].records ?? []) };
          };
          await eventually(async () => (await fetchFirst(await rig.connect(identity))).throttleTimeMs > 0);

          // The user's other connections share the rate, and get nothing by ignoring the throttle time.
          const others = await Promise.all(range(0, 3).map(() => rig.connect(identity)));
          const answers = await Promise.all([...others, ...others].map(fetchFirst));
          expect(answers.filter(({ throttleTimeMs }) => throttleTimeMs === 0)).toEqual([]);
          expect(answers.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThan(500_000);
          expect(await (await rig.connect(owner)).read(topic, 0, BACKLOG.length)).toHaveLength(
            BACKLOG.length,
          );
          const metrics = await rig.readers[0].metrics();
          const throttled = (user: string) =>
            metrics.sum('hedgerow_client_throttled_seconds_total', { user });
          expect([throttled('greedy') > 0, throttled('CN=app-owner')]).toEqual([true, 0]);
          expect(metrics.sum('hedgerow_client_served_bytes_total', { user: 'CN=app-owner' })).toBeGreaterThan(
            6e6,
          );
          expect(metrics.sum('hedgerow_topic_gets_total', { topic })).toBeGreaterThan(0);

          await setConsumerQuota(rig.kafka.broker().adminAddress, { user: 'greedy' }, null);
          await eventually(async () => {
            const { throttleTimeMs, bytes } = await fetchFirst(others[0]);
            return throttleTimeMs === 0 && bytes > 0;
          }, 30_000);
        },
        LONG_MS,
      );
    });

    it('send every new client to a broker that answers, though the file names only one that has stalled', async () => {
      const stalled = rig.kafka.broker(1001);
      const reader = await rig.serve({ 'reader.bootstrap.servers': stalled.address });
      await stalled.freeze();
      try {
        await sleep(1000); // For so long, a broker's last answer stands.
        for (const _ of range(0, 6)) {
          const client = await rig.connect(owner, BOOTSTRAP_HOST, reader);
          expect(await client.describe('archived-secrets')).toMatchObject({ errorCode: 0 });
        }
      } finally {
        await Promise.all([stalled.thaw(), reader.kill()]);
      }
    });
  },
);
