import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspectIndex } from '@hedgerow/control-plane';
import { encodeBatch, setMaxTimestamp } from '@hedgerow/protocol';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import {
  Child,
  describeWith,
  eventually,
  type Hedgerow,
  installPlatformatic,
  repoRoot,
  run,
  startHedgerow,
  tempDir,
} from '@hedgerow/testkit/services';
import { openSocket, withWireClient } from './support/wire-client.js';

describeWith(['platformatic'], 'what other clients expect of dev', () => {
  let dev: Hedgerow;
  beforeAll(async () => {
    dev = await startHedgerow('dev');
  });
  afterAll(() => dev?.stop());

  it.each([false, true])(
    "finds a record by time though its batch's greatest time is unset (gzip: %s)",
    (gzip) =>
      withWireClient(dev.address, async (wire) => {
        const batch = encodeBatch(
          [1000n, 2000n, 3000n].map((timestamp) => ({ value: 'v', timestamp })),
          { gzip },
        );
        setMaxTimestamp(batch, 0, -1n);
        await wire.createTopic(`untimed-${gzip}`);
        await wire.produce(`untimed-${gzip}`, batch);
        expect(await wire.listOffset(`untimed-${gzip}`, 2000)).toEqual({
          errorCode: 0,
          offset: 1,
          timestamp: 2000,
        });
        expect((await wire.fetch(`untimed-${gzip}`, 0)).offsets).toEqual([0, 1, 2]);
      }),
  );

  it('lets the library list its topics and partitions', async () => {
    await withWireClient(dev.address, async (wire) => {
      await wire.createTopic('listed', 2);
      await wire.produce('listed', encodeBatch([{ value: 'a' }, { value: 'b' }]));
      await wire.deleteRecords('listed', 1);
    });
    const settings = { kind: 'sqlite', path: join(dev.dataDir, 'index.sqlite') };
    const index = await inspectIndex(settings, { clock: systemClock, logger: silentLogger });
    expect(await index.listTopics().finally(() => index.close())).toContainEqual({
      name: 'listed',
      topicId: expect.stringMatching(/^[0-9a-f-]{36}$/),
      partitions: [
        { partition: 0, logStartOffset: 1n, highWatermark: 2n },
        { partition: 1, logStartOffset: 0n, highWatermark: 0n },
      ],
    });
  });

  it('lets @platformatic/kafka resume from its committed offsets', async () => {
    const input = `
      import { Admin, Consumer, Producer, stringDeserializers, stringSerializers } from '@platformatic/kafka';
      const base = { clientId: 'test', bootstrapBrokers: ['${dev.address}'] };
      const admin = new Admin(base);
      await admin.createTopics({ topics: ['resumed'], partitions: 1, replicas: 3 });
      const producer = new Producer({ ...base, serializers: stringSerializers });
      await producer.send({ messages: [...'abcd'].map((value) => ({ topic: 'resumed', value })) });
      for (const last of 'bd') {
        const consumer = new Consumer({ ...base, groupId: 'g', deserializers: stringDeserializers, maxWaitTime: 100 });
        const options = { topics: ['resumed'], mode: 'committed', fallbackMode: 'earliest', autocommit: false };
        for await (const message of await consumer.consume(options)) {
          process.stdout.write(message.value);
          await message.commit();
          if (message.value === last) break;
        }
        await consumer.close(true);
        process.stdout.write('|');
      }
      await Promise.all([admin.close(), producer.close()]);`;
    const cwd = await installPlatformatic();
    expect(await run({ program: process.execPath, args: ['--input-type=module'], input, cwd })).toBe(
      'ab|cd|',
    );
  });
});

describe('hedgerow/dev', () => {
  const project = tempDir('jest-user');
  const temporary = tempDir('jest-user-tmp');
  const node = (args, env = {}) =>
    new Child({ program: process.execPath, args, cwd: project, env: { TMPDIR: temporary, ...env } });
  const leftOver = () => readdirSync(temporary).filter((name) => name.startsWith('hedgerow-'));

  beforeAll(() => {
    mkdirSync(join(project, 'node_modules'));
    symlinkSync(repoRoot, join(project, 'node_modules/hedgerow'));
    symlinkSync(join(repoRoot, 'node_modules/kafkajs'), join(project, 'node_modules/kafkajs'));
    writeFileSync(join(project, 'package.json'), '{}');
  });

  it("runs the manual's Jest test with no Jest settings, and leaves nothing behind", async () => {
    const [, example] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(repoRoot, 'docs/library.md'), 'utf8'));
    writeFileSync(join(project, 'orders.test.js'), example);
    // Were this variable passed on, dev would refuse to start.
    const env = { KAFKA_INKLESS_CONTROL_PLANE_CONNECTION_STRING: 'jdbc:postgresql://127.0.0.1:1/x' };
    const { code, stderr } = await node([join(repoRoot, 'node_modules/jest/bin/jest.js')], env).wait(55_000);
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining('1 passed') });
    expect(leftOver()).toEqual([]);
  });

  it('says why it could not start', async () => {
    const script = `require('hedgerow/dev').startDev({ settings: { 'reader.dev.num.partitions': 0 } })`;
    expect((await node(['-e', script]).wait(50_000)).stderr).toMatch(/reader.dev.num.partitions: must be/);
    expect(leftOver()).toEqual([]);
  });

  it('ends when its caller does without stopping it', async () => {
    const script = `import { startDev } from 'hedgerow/dev';
      console.log((await startDev()).brokers[0]);
      process.exit();`;
    const { stdout } = await node(['--input-type=module', '-e', script]).wait(50_000);
    expect(stdout).toMatch(/^127\.0\.0\.1:[1-9]\d+\n$/);
    await eventually(() => expect(openSocket(stdout.trim())).rejects.toThrow(/ECONNREFUSED/), 30_000);
  });
});
