import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadConfig } from '@hedgerow/config';
import { ErrorCode } from '@hedgerow/protocol';
import {
  describeWith,
  eventually,
  installRelease,
  type KafkaCluster,
  type ObjectStoreService,
  type Postgres,
  type Properties,
  startAzurite,
  startFakeGcs,
  startKafka,
  startMinio,
  startPostgres,
  tempDir,
} from '@hedgerow/testkit/services';
import { runHistory } from '../packages/writer/src/testing/archive-model.js';

import { ArchiveSite, inDatabase } from './support/archive-site.js';
import { FIRST_TIME_MS } from './support/records.js';
import { runbook } from './support/runbook.js';
import { withWireClient } from './support/wire-client.js';

const OUT_OF_RANGE = { errorCode: ErrorCode.OFFSET_OUT_OF_RANGE };

describeWith(
  ['kafka', 'postgres', 'minio', 'azurite', 'fake-gcs', 'release'],
  'the archive’s commands',
  () => {
    let kafka: KafkaCluster;
    let postgres: Postgres;
    let stores: Record<string, ObjectStoreService>;

    beforeAll(async () => {
      const starting = [startKafka(), startPostgres(), startMinio(), startFakeGcs(), startAzurite()];
      const [ownKafka, ownPostgres, s3, gcs, azure] = await Promise.all(starting);
      [kafka, postgres, stores] = [ownKafka, ownPostgres, { s3, gcs, azure }];
    }, 240_000);
    afterAll(() =>
      Promise.all([
        kafka?.stop(),
        postgres?.stop(),
        ...Object.values(stores ?? {}).map((each) => each.kill()),
      ]),
    );

    async function withSite(topic: string, more: Properties, test: (site: ArchiveSite) => Promise<void>) {
      await kafka.createTopic(topic, { replicas: [[1], [1]] });
      const site = new ArchiveSite(kafka, topic, more);
      await test(site).finally(() => site.close());
    }

    const filesOf = (site: ArchiveSite, kind: string) => {
      const directory = String(site.properties['reader.data.dir']);
      const names = readdirSync(directory, { recursive: true, encoding: 'utf8' });
      return names
        .filter((name) => new RegExp(`/hedgerow/[^/]+/${kind}/`).test(name))
        .map((name) => join(directory, name));
    };

    it.concurrent.each(['directory', 's3', 'gcs', 'azure'])(
      'show, trim, verify, move and replay an archive on the %s store',
      (kind) =>
        withSite(`on-${kind}`, { ...stores[kind]?.properties }, async (site) => {
          const topic = `--topic=${site.topic}`;
          await site.produce(0, 40);
          await site.produce(0, 20, { partition: 1 });
          const archiver = await site.start('archive');
          await site.untilArchived(40);
          await site.untilArchived(20, 1);
          await archiver.stop();
          await site.produce(40, 60);
          await site.expireAtBroker(50);

          const before = `--before=${new Date(FIRST_TIME_MS + 15).toISOString()}`;
          expect(await site.succeed(['trim', topic, '--offset=end', '--dry-run'])).toContain(
            'would start at offset 40',
          );
          expect(await site.succeed(['trim', topic, before])).toMatch(
            /-0 now starts at offset 15.*\n.*-1 now starts at offset 15/,
          );
          expect(await site.succeed(['accept-gap', topic, '--partition=0'])).toContain('offsets 40 to 49');

          const moved = inDatabase(await postgres.createDatabase());
          expect(await site.succeed(['reindex'], moved)).toContain('1 topic, 2 partitions');
          expect(await site.succeed(['verify', '--checksums'], moved)).toContain('no problem');
          expect((await site.status(moved)).topics).toMatchObject([
            {
              lag: 10,
              lastTime: new Date(FIRST_TIME_MS + 39).toISOString(),
              partitions: [
                {
                  startOffset: '15',
                  endOffset: '40',
                  gaps: [{ startOffset: '40', endOffset: '50', accepted: true }],
                },
                { startOffset: '15', endOffset: '20' },
              ],
            },
          ]);
          const reader = await site.start('serve', moved);
          expect(await site.fetch(reader, 14)).toMatchObject(OUT_OF_RANGE);
          expect(await site.read(reader, 15, 60)).toEqual([...site.values(15, 40), ...site.values(50, 60)]);
          const replay = await site.start('replay');
          expect(await site.read(replay, 15, 40)).toEqual(site.values(15, 40));
        }),
      180_000,
    );

    it.concurrent(
      'take trimmed records out of the store, and name what is damaged in it',
      () =>
        withSite('damaged', {}, async (site) => {
          await site.produce(0, 40);
          await site.produce(0, 10, { partition: 1 });
          const archiver = await site.start('archive', {
            'reader.archive.merge.after.ms': 1,
            'inkless.file.cleaner.interval.ms': 100,
            'inkless.file.cleaner.retention.period.ms': 1000,
          });
          await site.untilArchived(40);
          await site.untilArchived(10, 1);
          const holds = (offset: number) =>
            filesOf(site, 'objects').some((path) =>
              readFileSync(path).includes(site.values(offset, offset + 1)[0]),
            );
          await eventually(() => holds(19)); // A merge may delete a file as it is read.
          await site.succeed(['trim', '--topic=damaged', '--partition=0', '--offset=20']);
          await eventually(() => !holds(19) && filesOf(site, 'objects').length === 1);
          await archiver.stop();

          const [object] = filesOf(site, 'objects');
          writeFileSync(object, readFileSync(object).fill(0, 100, 110));
          const failure = (pattern: RegExp) => ({ code: 1, stdout: expect.stringMatching(pattern) });
          expect(await site.run(['verify', '--checksums'])).toMatchObject(
            failure(/checksum\n +damaged-0, offsets 20 to 39/),
          );
          rmSync(object);
          rmSync(filesOf(site, 'journal').sort()[1]);
          expect(await site.run(['verify'])).toMatchObject(
            failure(/object is missing[\s\S]*Entry 2 .* is missing/),
          );
          // A rebuild that stopped at the hole would look complete, and bring the trimmed records back.
          const empty = inDatabase(await postgres.createDatabase());
          expect(await site.run(['reindex'], empty)).toMatchObject(
            failure(/from entry 2 on, cannot be known.*\n.*no object holds, in: damaged/),
          );
          expect((await site.status(empty)).topics[0].partitions[0]).toMatchObject({
            startOffset: '20',
            gaps: [{ startOffset: '20', endOffset: '40', accepted: false }],
          });
        }),
      180_000,
    );

    it.concurrent('refuse a trim that could delete more than was meant', async () => {
      const site = new ArchiveSite(kafka, 'careless', {});
      const mistakes = [
        [['--offset=5'], 'needs --partition'],
        [['--before=2026-01-31T09:00'], 'with its zone'],
        [['--before=2026-02-31'], 'with its zone'],
        [[], '--offset or --before'],
      ];
      for (const [options, message] of mistakes) {
        expect(await site.run(['trim', '--topic=careless', ...options])).toMatchObject({
          code: 1,
          stderr: expect.stringContaining(message),
        });
      }
    });

    describe.each(['SQLite', 'PostgreSQL'])('on what 0.1.0 stored in %s', (kind) => {
      const indexFor = async () => (kind === 'SQLite' ? {} : inDatabase(await postgres.createDatabase()));
      const NEW_KEYS = { 'reader.archive.group.id': undefined };

      it.concurrent(
        'open an archive whole, with its trim and its gap, and make it rebuildable',
        async () =>
          withSite(`old-${kind}`, { ...stores.s3.properties, ...(await indexFor()) }, async (site) => {
            const release = { program: await installRelease() };
            const archivedBy = (archiver, bytes) =>
              eventually(async () => {
                const metrics = await archiver.metrics();
                return (
                  metrics.sum('hedgerow_archive_lag') === 0 &&
                  metrics.sum('hedgerow_archive_stored_bytes_total') > bytes
                );
              });
            await site.produce(0, 40);
            const old = await site.start(
              'archive',
              { ...NEW_KEYS, 'reader.archive.flush.bytes': 1 },
              release,
            );
            await archivedBy(old, 0);
            await old.stop();
            await site.produce(40, 80);
            await site.expireAtBroker(60);
            await old.restart();
            await archivedBy(old, 0);
            await old.stop();
            const oldReader = await site.start('serve', NEW_KEYS, release);
            await withWireClient(oldReader.address, (client) => client.deleteRecords(site.topic, 15));
            await site.expireAtBroker(80);
            const whole = [...site.values(15, 40), ...site.values(60, 80)];

            // The runbook keeps a copy of the index. Against its advice, a reader may be upgraded first.
            const wayBack = { ...NEW_KEYS, 'reader.data.dir': join(tempDir('way-back'), 'data') };
            if (kind === 'SQLite') {
              cpSync(String(site.properties['reader.data.dir']), wayBack['reader.data.dir'], {
                recursive: true,
              });
            } else expect(await site.read(await site.start('serve'), 15, 80)).toEqual(whole);
            const noStore = Object.fromEntries(
              Object.keys(stores.s3.properties).map((key) => [key, undefined]),
            );
            expect((await site.run(['archive'], noStore)).stderr).toContain(
              'lacks the objects that the index names',
            );

            const archiver = await site.start('archive', { 'reader.archive.merge.after.ms': -1 });
            await site.produce(80, 90);
            await site.untilArchived(90);
            const [verify] = runbook('Upgrade from 0.1.0');
            expect(await site.type([...verify, '--checksums'])).toContain('no problem');
            expect(
              await withWireClient(oldReader.address, (client) => client.deleteRecords(site.topic, 20)),
            ).toMatchObject({ errorCode: ErrorCode.KAFKA_STORAGE_ERROR });
            expect(await site.read(oldReader, 15, 80)).toEqual(whole);
            await archiver.stop();
            if (kind === 'SQLite') {
              expect(await site.read(await site.start('serve', wayBack, release), 15, 80)).toEqual(whole);
            }
            const rebuilt = { ...(await indexFor()), 'reader.data.dir': join(tempDir('rebuilt'), 'data') };
            await site.succeed(['reindex'], rebuilt);
            await site.start('archive', { ...rebuilt, 'reader.archive.merge.after.ms': 1 });
            await eventually(async () => (await site.status(rebuilt)).topics[0].objects === 1, 60_000);
            const later = await site.start('serve', rebuilt);
            expect(await site.fetch(later, 14)).toMatchObject(OUT_OF_RANGE);
            expect(await site.read(later, 15, 90)).toEqual([...whole, ...site.values(80, 90)]);
          }),
        180_000,
      );

      it.concurrent('open a dev broker’s topics whole, and go on from their ends', async () => {
        const site = new ArchiveSite(kafka, 'local', {
          ...(await indexFor()),
          ...NEW_KEYS,
          'reader.bootstrap.servers': undefined,
        });
        try {
          const old = await site.start('dev', {}, { program: await installRelease() });
          await withWireClient(old.address, (client) => client.createTopic('local'));
          await site.produce(0, 20, { address: old.address });
          await old.stop();
          const dev = await site.start('dev');
          await site.produce(20, 30, { address: dev.address });
          expect(await site.read(dev, 0, 30)).toEqual(site.values(0, 30));
        } finally {
          await site.close();
        }
      }, 180_000);
    });

    it.concurrent('keep to the model on PostgreSQL too', async () => {
      const names = new Map();
      const settingsOf = ({ name, jdbcUrl, connection }) => {
        const overrides = Object.entries(inDatabase({ jdbcUrl, connection })).map(
          ([key, value]) => `${key}=${value}`,
        );
        const { index } = loadConfig({ command: 'reindex', overrides, env: {} }).config;
        names.set(index, name);
        return index;
      };
      const fresh = async () => settingsOf(await postgres.createDatabase());
      const copy = async (settings) => {
        const name = `copy_${names.size}`;
        await eventually(() =>
          postgres.database().query(`CREATE DATABASE ${name} TEMPLATE ${names.get(settings)}`),
        );
        return settingsOf(postgres.database(name));
      };
      for (const seed of [1, 2]) await runHistory(seed, { fresh, copy });
    }, 180_000);
  },
);
