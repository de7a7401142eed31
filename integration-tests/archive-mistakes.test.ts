import { cpSync, existsSync, readdirSync, readFileSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { backup as copyDatabase, DatabaseSync } from 'node:sqlite';
import { baseOffset, ErrorCode, forEachBatch } from '@hedgerow/protocol';
import {
  describeWith,
  eventually,
  freePortBlock,
  type KafkaCluster,
  type Minio,
  type Postgres,
  type Properties,
  runKafkaTool,
  startKafka,
  startMinio,
  startPostgres,
  tempDir,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { ConfigResourceTypes } from 'kafkajs';
import { ArchiveSite, inDatabase } from './support/archive-site.js';
import { kafkaAt, PRODUCER } from './support/kafkajs.js';
import { runbook } from './support/runbook.js';
import { withWireClient } from './support/wire-client.js';

const WAITS = { errorCode: ErrorCode.KAFKA_STORAGE_ERROR, values: [] };
const OUT_OF_RANGE = { errorCode: ErrorCode.OFFSET_OUT_OF_RANGE };
const FREE_HTTP = { 'reader.http.listener': '127.0.0.1:0', 'reader.archive.http.listener': '127.0.0.1:0' };
const refusal = (pattern: RegExp) => ({ code: 1, stderr: expect.stringMatching(pattern) });

describeWith(
  ['kafka', 'postgres', 'minio'],
  'an archive in the hands of an operator who makes mistakes',
  () => {
    let kafka: KafkaCluster;
    let postgres: Postgres;
    let minio: Minio;

    beforeAll(async () => {
      [kafka, postgres, minio] = await Promise.all([startKafka(), startPostgres(), startMinio()]);
    }, 240_000);
    afterAll(() => Promise.all([kafka?.stop(), postgres?.stop(), minio?.kill()]));

    const withSite =
      (topic: string, more: Properties, test: (site: ArchiveSite) => Promise<void>) => async () => {
        await kafka.createTopic(topic);
        const site = new ArchiveSite(kafka, topic, { ...minio.properties, ...more });
        await test(site).finally(() => site.close());
      };
    const scenario = (name: string, topic: string, test: (site: ArchiveSite) => Promise<void>, more = {}) =>
      it.concurrent(name, withSite(topic, more, test), 180_000);
    const elsewhere = () => ({ 'reader.data.dir': join(tempDir('elsewhere'), 'data') });
    const noStore = () => Object.fromEntries(Object.keys(minio.properties).map((key) => [key, undefined]));

    async function archived(site: ArchiveSite, count: number, more?: Properties) {
      await site.produce(0, count);
      const archiver = await site.start('archive', more);
      await site.untilArchived(count);
      return archiver;
    }

    scenario(
      'holds consumers back, and starts no second archive, on an index that is empty',
      'lost',
      async (site) => {
        await (await archived(site, 40)).stop();
        await site.expireAtBroker(30);
        const empty = elsewhere();
        const reader = await site.start('serve', empty);
        expect(await site.fetch(reader, 10)).toMatchObject(WAITS);
        await eventually(() => expect(reader.stderr()).toContain('hedgerow reindex'));
        expect(await site.run(['archive'], empty)).toMatchObject(
          refusal(/store .* holds an archive.*hedgerow reindex.*second archive/),
        );
        // With the store's keys gone too, only Kafka still knows.
        const bare = { ...elsewhere(), ...noStore() };
        expect(await site.run(['archive'], bare)).toMatchObject(
          refusal(/Kafka group archive-lost shows an archive/),
        );
        for (const more of [empty, bare]) {
          const { findings } = JSON.parse((await site.run(['check', '--json'], more)).stdout);
          expect(findings).toContainEqual(expect.objectContaining({ subject: 'archive', status: 'failed' }));
        }

        for (const line of runbook('The index is lost')) await site.type(line, empty);
        expect(await site.read(reader, 0, 40)).toEqual(site.values(0, 40));
        await site.start('archive', {
          ...elsewhere(),
          'inkless.object.key.prefix': 'second',
          'reader.archive.group.id': 'second',
        });
      },
    );

    scenario(
      'is adopted as the runbook says, beside another cluster’s topic of the same name',
      'twin',
      async (site) => {
        const own = { 'kafka-1:9092': kafka.bootstrap, orders: 'twin' };
        const [check, archive, serve, status, verify, [, ...configs]] = runbook(
          "Adopt, and shorten the broker's retention",
          own,
        );
        await site.produce(0, 20);
        await site.type(check, {
          'reader.listeners': `PLAINTEXT://127.0.0.1:${await freePortBlock()}`,
          ...FREE_HTTP,
        });
        const [archiver, reader, west] = await Promise.all([
          site.type(archive),
          site.type(serve),
          site.start('dev', { ...elsewhere(), ...noStore(), 'reader.bootstrap.servers': undefined }),
        ]);
        await site.untilArchived(20);
        for (const line of [status, verify]) await site.type(line);
        expect(await runKafkaTool('org.apache.kafka.tools.ConfigCommand', ...configs)).toContain(
          'Completed updating',
        );
        await site.expireAtBroker(20);
        expect(await site.read(reader, 0, 20)).toEqual(site.values(0, 20));
        await archiver.stop();

        // The other cluster's archiver shares the index and the store, and keeps nothing.
        await withWireClient(west.address, (client) => client.createTopic('twin'));
        await site.produce(0, 30, { source: 'west', address: west.address });
        await site.start('archive', {
          'reader.bootstrap.servers': west.address,
          'reader.archive.retention.ms': 1,
          'inkless.retention.enforcement.interval.ms': 100,
        });
        await eventually(async () => {
          const starts = (await site.status()).topics.map(({ partitions: [first] }) => first?.startOffset);
          expect(starts.sort()).toEqual(['0', '30']);
        }, 60_000);
        expect(await site.read(reader, 0, 20)).toEqual(site.values(0, 20));
      },
    );

    scenario('refuses another store than its index’s, in every command', 'astray', async (site) => {
      Object.assign(site.properties, inDatabase(await postgres.createDatabase()));
      await (await archived(site, 10)).stop();
      for (const args of [['archive'], ['serve'], ['reindex'], ['trim', '--topic=astray', '--offset=end']]) {
        expect(await site.run(args, noStore())).toMatchObject(
          refusal(/index describes .*inkless\.storage\./),
        );
      }
      expect((await site.run(['check'], noStore())).stdout).toMatch(/FAILED +archive/);
      expect(await site.status()).toMatchObject({
        ok: true,
        topics: [{ partitions: [{ startOffset: '0', endOffset: '10' }] }],
      });
    });

    scenario('keeps a group’s place while a topic is compacted, and then goes on', 'policy', async (site) => {
      const setPolicy = (value: string) => {
        const resources = [
          {
            type: ConfigResourceTypes.TOPIC,
            name: 'policy',
            configEntries: [{ name: 'cleanup.policy', value }],
          },
        ];
        return kafka.admin((admin) => admin.alterConfigs({ validateOnly: false, resources }));
      };
      const [archiver, reader] = await Promise.all([archived(site, 40), site.start('serve')]);
      await site.expireAtBroker(30);
      await setPolicy('compact,delete');
      await eventually(async () => expect(await site.fetch(reader, 10)).toMatchObject(WAITS));
      await site.produce(40, 60);
      await eventually(async () => expect((await archiver.metrics()).sum('hedgerow_archive_lag')).toBe(20));
      expect(await site.run(['status'])).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('Set cleanup.policy=delete'),
      });
      expect((await site.run(['explain', '--topic=policy', '--partition=0', '--offset=10'])).stdout).toMatch(
        /withheld|compacted/,
      );
      await setPolicy('delete');
      await site.untilArchived(60);
      expect(await site.read(reader, 0, 60)).toEqual(site.values(0, 60));
    });

    scenario(
      'brings a restored index up to date, with its later records and its later trim',
      'restored',
      async (site) => {
        const cleaning = {
          'inkless.file.cleaner.interval.ms': 100,
          'inkless.file.cleaner.retention.period.ms': 1000,
        };
        const backup = elsewhere();
        await (await archived(site, 30)).stop();
        cpSync(String(site.properties['reader.data.dir']), backup['reader.data.dir'], { recursive: true });
        const archiver = await site.start('archive', cleaning);
        await site.produce(30, 80);
        await site.untilArchived(80);
        await site.expireAtBroker(80);
        await site.succeed(['trim', '--topic=restored', '--partition=0', '--offset=35']);
        await archiver.stop();

        await eventually(async () =>
          /FAILED +archive +The index is behind/.test((await site.run(['check'], backup)).stdout),
        );
        const reader = await site.start('serve', backup);
        expect(await site.fetch(reader, 10)).toMatchObject(OUT_OF_RANGE);
        expect(await site.read(reader, 35, 80)).toEqual(site.values(35, 80));
        await site.start('archive', { ...backup, ...cleaning });
        await site.succeed(['verify', '--checksums'], backup);
      },
    );

    scenario('serves no trimmed record from an index that is restored under it', 'rewound', async (site) => {
      const live = join(String(site.properties['reader.data.dir']), 'index.sqlite');
      const saved = join(tempDir('backup'), 'index.sqlite');
      const copy = async (from: string, to: string) => {
        const source = new DatabaseSync(from);
        await eventually(() => copyDatabase(source, to)).finally(() => source.close());
      };
      const [archiver, reader] = await Promise.all([archived(site, 30), site.start('serve')]);
      await archiver.stop();
      await site.expireAtBroker(30);
      await copy(live, saved);
      await site.succeed(['trim', '--topic=rewound', '--partition=0', '--offset=20']);
      expect(await site.fetch(reader, 10)).toMatchObject(OUT_OF_RANGE);

      await copy(saved, live);
      await eventually(async () => {
        const answer = await site.fetch(reader, 10);
        return answer.values.length > 0 || answer.errorCode === WAITS.errorCode;
      });
      expect(await site.fetch(reader, 10)).toMatchObject(WAITS);
      await eventually(() => expect(reader.stderr()).toContain('restored from a backup'));
      await site.status();
      expect(await site.read(reader, 20, 30)).toEqual(site.values(20, 30));
      expect(await site.fetch(reader, 10)).toMatchObject(OUT_OF_RANGE);
    });

    scenario('counts an open transaction as lag, in offsets and in seconds', 'open', async (site) => {
      const archiver = await archived(site, 10);
      const producer = kafkaAt(kafka.bootstrap).producer({
        ...PRODUCER,
        transactionalId: 'open',
        retry: { retries: 20 },
      });
      await producer.connect();
      try {
        const timestamp = `${Date.now() - 500_000}`;
        await (await producer.transaction()).send({
          topic: 'open',
          messages: [{ value: 'undecided', timestamp }],
        });
        await site.produce(11, 31);
        await eventually(async () => {
          const metrics = await archiver.metrics();
          expect(metrics.sum('hedgerow_archive_lag')).toBe(21);
          expect(metrics.sum('hedgerow_archive_lag_age_seconds')).toBeGreaterThan(500);
        });
      } finally {
        await producer.disconnect();
      }
    });

    scenario('makes consumers wait at a gap, recorded or not, until it is accepted', 'gap', async (site) => {
      const [archiver, reader] = await Promise.all([archived(site, 20), site.start('serve')]);
      await archiver.stop();
      await site.produce(20, 60);
      await site.expireAtBroker(40);
      expect(await site.fetch(reader, 20)).toMatchObject(WAITS);
      await eventually(() => expect(reader.stderr()).toContain('accept-gap'));

      await archiver.restart();
      await site.untilArchived(60);
      expect((await site.fetch(reader, 0)).values).toEqual(site.values(0, 20));
      expect(await site.fetch(reader, 20)).toMatchObject(WAITS);
      await eventually(async () => (await archiver.metrics()).sum('hedgerow_archive_open_gaps') === 1);
      expect(await site.run(['status'])).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('Offsets 20 to 39 were never'),
      });
      expect(await site.succeed(['accept-gap', '--topic=gap'])).toContain('offsets 20 to 39 are accepted');
      expect(await site.read(reader, 0, 60)).toEqual([...site.values(0, 20), ...site.values(40, 60)]);

      // With no archiver to record it, the command asks the broker. A retired topic needs that only once.
      await archiver.stop();
      await site.produce(60, 90);
      await site.expireAtBroker(70);
      expect(await site.succeed(['accept-gap', '--topic=gap', '--retire'])).toContain(
        'offsets 60 to 69 are accepted',
      );
      await site.expireAtBroker(80);
      expect(await site.read(reader, 60, 90)).toEqual(site.values(80, 90));
      await archiver.restart();
      await site.untilArchived(90);
      expect(await site.status()).toMatchObject({ ok: true, topics: [{ state: 'archived' }] });
    });

    scenario('misses no record that a frozen archiver had in hand', 'frozen', async (site) => {
      const reader = await site.start('serve');
      const second = await archived(site, 10);
      await second.stop();
      const frozen = await site.start('archive', { 'reader.archive.flush.ms': 600_000 });
      // Large enough to show in its memory budget, which holds only records that it has not stored.
      const source = 'x'.repeat(8000);
      await site.produce(10, 20, { source });
      await eventually(
        async () => (await frozen.metrics()).sum('hedgerow_memory_bytes', { kind: 'used' }) > 100_000,
      );
      frozen.signal('SIGSTOP');
      await site.produce(20, 40);
      await site.expireAtBroker(20);
      await second.restart();
      await site.untilArchived(40);
      expect(await site.fetch(reader, 10)).toMatchObject(WAITS);
      frozen.signal('SIGCONT');
      await frozen.stop();
      expect(await site.read(reader, 0, 40)).toEqual([
        ...site.values(0, 10),
        ...site.values(10, 20, source),
        ...site.values(20, 40),
      ]);
    });

    scenario(
      'merges a quiet topic’s objects under a reader and a replay, and reads them in one GET',
      'quiet',
      async (site) => {
        const store = await startSlowStore({ upstream: minio });
        try {
          await site.produce(0, 600);
          const first = await site.start('archive', {
            'reader.archive.flush.bytes': 1,
            'reader.archive.merge.after.ms': -1,
          });
          await site.untilArchived(600);
          await first.stop();
          await site.expireAtBroker(600);
          expect((await site.status()).topics[0].objects).toBe(60);
          const unhurried = { 'reader.read.ahead.max.bytes': 0 };
          const [midway, replay] = await Promise.all([
            site.start('serve', unhurried),
            site.start('replay', unhurried),
          ]);
          const { offsets } = await site.fetch(midway, 0);

          const cleaning = {
            'inkless.file.cleaner.interval.ms': 100,
            'inkless.file.cleaner.retention.period.ms': 1000,
          };
          await site.start('archive', { 'reader.archive.merge.after.ms': 1, ...cleaning });
          await eventually(async () => (await site.status()).topics[0].objects === 1, 60_000);
          expect(await site.read(midway, offsets.length / 2, 600)).toEqual(
            site.values(offsets.length / 2, 600),
          );
          // Replay's index is from before the merge, and the objects that it named are going.
          const index = new DatabaseSync(join(String(site.properties['reader.data.dir']), 'index.sqlite'));
          const files = index.prepare('SELECT count(*) AS count FROM files');
          await eventually(() => files.get().count === 1, 60_000).finally(() => index.close());
          expect(await site.read(replay, 0, 600)).toEqual(site.values(0, 600));
          const fresh = await site.start('serve', store.properties);
          await store.resetCounters();
          expect(await site.read(fresh, 0, 600)).toEqual(site.values(0, 600));
          expect((await store.counters()).gets).toBeLessThanOrEqual(2); // It may be hedged.
        } finally {
          await store.stop();
        }
      },
    );

    scenario(
      'stays quiet beside Kafka Streams, and shows true sizes',
      'app-input',
      async (site) => {
        await kafka.createTopic('app-store-changelog', { config: { 'cleanup.policy': 'compact' } });
        await kafka.createTopic('app-join-repartition');
        const archiver = await archived(site, 20);
        await eventually(() => archiver.stdout().includes('app-input: lag 0'));
        expect(archiver.stdout()).not.toMatch(/lag 0, 0 B|changelog|repartition/);
        expect(
          archiver
            .logs()
            .filter(({ level, topic }) => level !== 'info' && /changelog|repartition/.test(`${topic}`)),
        ).toEqual([]);
        expect(await site.status()).toMatchObject({ ok: true, topics: [{ topic: 'app-input' }] });

        await kafka.admin((admin) => admin.deleteTopics({ topics: ['app-input'] }));
        await eventually(() => !existsSync(join(kafka.broker().logDir, 'app-input-0')));
        await kafka.createTopic('app-input');
        await eventually(() => archiver.stdout().includes('app-input: lag 0, 0 B'));
        const { topics } = await site.status();
        expect(topics.map(({ state, sizeBytes }) => [state, sizeBytes > 0]).sort()).toEqual([
          ['archived', false],
          ['gone', true],
        ]);
      },
      { 'reader.archive.topics': 'app-.*' },
    );

    describe('when the broker loses the end of its log', () => {
      it(
        'gives consumers what Kafka would, goes on archiving, and keeps the lost records',
        withSite('torn', {}, async (site) => {
          const [archiver, reader] = await Promise.all([archived(site, 100), site.start('serve')]);
          expect(await site.read(reader, 0, 100)).toEqual(site.values(0, 100));
          await archiver.stop();
          await kafka.broker().stop();
          const directory = join(kafka.broker().logDir, 'torn-0');
          for (const name of readdirSync(directory)) {
            const path = join(directory, name);
            if (/\.(index|timeindex|snapshot)$/.test(name)) rmSync(path);
            if (!name.endsWith('.log')) continue;
            const bytes = readFileSync(path);
            forEachBatch(bytes, (at) => baseOffset(bytes, at) === 50n && truncateSync(path, at));
          }
          await kafka.broker().restart();
          await eventually(() => withWireClient(kafka.bootstrap, (client) => client.read('torn', 0, 50)));
          await site.produce(50, 120, { source: 'later' });
          await archiver.restart();
          await site.untilArchived(120);
          await site.expireAtBroker(120);
          expect(await site.read(reader, 0, 120)).toEqual([
            ...site.values(0, 50),
            ...site.values(50, 120, 'later'),
          ]);
          expect((await site.status()).topics).toMatchObject([
            { topic: 'torn', partitions: [{ endOffset: '120' }] },
            {
              topic: 'torn.set-aside-0-1',
              state: 'set-aside',
              partitions: [{ startOffset: '50', endOffset: '100' }],
            },
          ]);
          const replay = await site.start('replay', elsewhere());
          expect(await site.read(replay, 50, 100, 'torn.set-aside-0-1')).toEqual(site.values(50, 100));
          await site.succeed(['verify', '--checksums']);
        }),
        180_000,
      );
    });
  },
);
