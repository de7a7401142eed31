import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import {
  Child,
  describeWith,
  eventually,
  freePort,
  freePortBlock,
  repoRoot,
  run,
  startAzurite,
  startFakeGcs,
  startMinio,
  tempDir,
} from '@hedgerow/testkit/services';
import { settingsFor } from '../packages/storage/src/testing/scripted-server.js';

const INSTALL_TIMEOUT_MS = 400_000;
const SAMPLE_RECORDS = 3000;

const lockfile = JSON.parse(readFileSync(join(repoRoot, 'package-lock.json'), 'utf8')).packages;

/** Of these packages and all that they need. An install has no lockfile, so a new release could fail the test. */
function lockedVersions(names, parent = '') {
  const versions = names.map((name) => {
    const path = [`${parent}/node_modules/${name}`, `node_modules/${name}`].find((each) => each in lockfile);
    const { version, dependencies = {} } = lockfile[path];
    return { [name]: version, ...lockedVersions(Object.keys(dependencies), path) };
  });
  return Object.assign({}, ...versions);
}

function codeBlocks(page, language) {
  const text = readFileSync(join(repoRoot, page), 'utf8');
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, code]) => code);
}

/** As a user runs it: without the variables that `npm test` sets for this checkout. */
function npm(cwd, args) {
  const inherited = /^npm_(package_|lifecycle_|command|execpath|node_execpath|config_local_prefix)/;
  const env = {
    ...Object.fromEntries(
      Object.keys(process.env).flatMap((name) => (inherited.test(name) ? [[name, undefined]] : [])),
    ),
    NODE_ENV: undefined,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_fund: 'false',
    npm_config_update_notifier: 'false',
    // The optional add-ons of test tools would otherwise download Node's headers, and compile.
    npm_config_nodedir: tempDir('no-headers'),
  };
  return run({ program: 'npm', args, cwd, env }, INSTALL_TIMEOUT_MS);
}

/** A repository of its own, because packing rebuilds dist/. */
async function copyOfCheckout() {
  const copy = tempDir('checkout');
  const git = (cwd, ...args) => run({ program: 'git', args, cwd });
  const files = await git(repoRoot, 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0')) {
    if (file && existsSync(join(repoRoot, file))) cpSync(join(repoRoot, file), join(copy, file));
  }
  await git(copy, 'init', '--quiet');
  await git(copy, 'add', '.');
  await git(
    copy,
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.invalid',
    'commit',
    '--no-gpg-sign',
    '-qm',
    'Copy',
  );
  return copy;
}

async function pack(copy) {
  mkdirSync(join(copy, 'node_modules'));
  for (const name of readdirSync(join(repoRoot, 'node_modules'))) {
    const [from, to] = [repoRoot, copy].map((root) => join(root, 'node_modules', name));
    // The workspace links are relative, so their copies lead into the copy.
    if (name === '@hedgerow') cpSync(from, to, { recursive: true, verbatimSymlinks: true });
    else symlinkSync(from, to);
  }
  // Some libraries are installed beside the package that declares them.
  for (const name of readdirSync(join(copy, 'packages'))) {
    const [from, to] = [repoRoot, copy].map((root) => join(root, 'packages', name, 'node_modules'));
    if (existsSync(from)) symlinkSync(from, to);
  }
  await npm(copy, ['pack']);
  return join(
    copy,
    readdirSync(copy).find((name) => name.endsWith('.tgz')),
  );
}

describeWith(['minio', 'fake-gcs', 'azurite'], 'installed outside the checkout', () => {
  const projects = { 'a tarball': tempDir('from-tarball'), 'a git URL': tempDir('from-git') };

  beforeAll(async () => {
    const copy = await copyOfCheckout();
    const install = async (project, source) => {
      const overrides = lockedVersions([...Object.keys(lockfile[''].dependencies), 'kafkajs', '@types/node']);
      const dependencies = { kafkajs: overrides.kafkajs, '@types/node': overrides['@types/node'] };
      const manifest = { private: true, type: 'module', dependencies, overrides };
      writeFileSync(join(project, 'package.json'), JSON.stringify(manifest));
      await npm(project, ['install', source]);
    };
    await Promise.all([
      pack(copy).then((tarball) => install(projects['a tarball'], tarball)),
      install(projects['a git URL'], `git+file://${copy}`),
    ]);
  }, 2 * INSTALL_TIMEOUT_MS);

  it('is light, and carries the licences of what it bundles', async () => {
    const cwd = projects['a tarball'];
    const ours = JSON.parse(await npm(cwd, ['query', '#hedgerow, #hedgerow *']));
    const files = ours.flatMap(({ path }) =>
      readdirSync(path, { recursive: true }).map((name) => join(path, name)),
    );
    expect(ours.length).toBeLessThan(25);
    expect(files.reduce((bytes, file) => bytes + statSync(file).size, 0)).toBeLessThan(50 * 2 ** 20);
    expect(ours.map(({ name }) => name)).not.toContain('kafkajs');

    const notices = readFileSync(join(cwd, 'node_modules/hedgerow/dist/THIRD-PARTY-NOTICES.txt'), 'utf8');
    for (const name of ['@aws-sdk/client-s3', '@azure/identity', 'google-auth-library', 'ioredis', 'pg']) {
      expect(notices).toContain(`\n${name}@`);
    }
    expect(notices).toContain('Permission is hereby granted');
  });

  it('loads each dependency', async () => {
    const input = Object.keys(lockfile[''].dependencies)
      .map((name) => `import '${name}';`)
      .join('\n');
    await run({
      program: process.execPath,
      args: ['--input-type=module'],
      input,
      cwd: projects['a tarball'],
    });
  });

  it.each([
    [
      'S3',
      startMinio,
      ({ endpoint, credentials }) =>
        settingsFor.s3(endpoint, { credentials: { kind: 'static', ...credentials } }),
    ],
    ['GCS', startFakeGcs, ({ endpoint }) => settingsFor.gcs(endpoint)],
    [
      'Azure',
      startAzurite,
      ({ connectionString }) => ({
        kind: 'azure',
        credentials: { kind: 'connection-string', connectionString },
      }),
    ],
  ])('writes, lists and reads on %s with nothing more installed', async (_name, start, settingsOf) => {
    const service = await start();
    const settings = { ...settingsOf(service), bucket: service.bucket, container: service.bucket };
    const input = `import { openStore, silentLogger, systemClock } from 'hedgerow';
      const options = { clock: systemClock, logger: silentLogger, maxConnections: 1 };
      const store = await openStore(${JSON.stringify(settings)}, options);
      const { signal } = new AbortController();
      await store.write('key', [Buffer.from('hedgerow')], signal);
      const [{ key }] = (await store.list({ prefix: '' }, signal)).objects;
      await store.read(key, { start: 5, end: 8 }, signal, (chunk) => process.stdout.write(String(chunk)));`;
    const command = {
      program: process.execPath,
      args: ['--input-type=module'],
      input,
      cwd: projects['a tarball'],
    };
    expect(await run(command).finally(() => service.stop())).toBe('row');
  });

  describe.each(Object.entries(projects))('from %s', (_, project) => {
    beforeAll(async () => {
      const [planner, reader] = codeBlocks('docs/library.md', 'ts');
      const misuse = `import { MemoryBudget, Reader } from 'hedgerow';
        // @ts-expect-error
        new MemoryBudget('plenty');
        // @ts-expect-error
        new Reader({ settings: 1, index: 2, planner: 3 });`;
      const sources = { 'planner.ts': planner, 'reader.ts': reader, 'misuse.ts': misuse };
      for (const [name, code] of Object.entries(sources)) writeFileSync(join(project, name), code);
      // Without skipLibCheck, so that our declarations are checked too.
      const flags = ['--strict', '--module', 'nodenext', '--target', 'es2023', '--types', 'node'];
      const tsc = join(repoRoot, 'node_modules/.bin/tsc');
      await run({ program: tsc, args: [...flags, ...Object.keys(sources)], cwd: project });
    }, 120_000);

    it("runs the README's consumer and the library's examples", async () => {
      const node = process.execPath;
      const cwd = tempDir('user');
      const address = `127.0.0.1:${await freePortBlock()}`;
      const overrides = [
        `reader.listeners=PLAINTEXT://${address}`,
        `reader.http.listener=127.0.0.1:${await freePort()}`,
      ];
      const dev = new Child({
        program: join(project, 'node_modules/.bin/hedgerow'),
        args: ['dev', '--sample', ...overrides.flatMap((setting) => ['--override', setting])],
        cwd,
      });
      await eventually(() => expect(dev.stdout + dev.stderr).toContain(`ready at ${address}`), 60_000);

      const [example] = codeBlocks('README.md', 'js');
      expect(example).toContain('127.0.0.1:9192');
      writeFileSync(join(project, 'consume.mjs'), example.replace('127.0.0.1:9192', address));
      const consumer = new Child({ program: node, args: [join(project, 'consume.mjs')] });
      await eventually(() => expect(consumer.stdout.match(/celsius/g)?.length).toBe(SAMPLE_RECORDS), 60_000);
      await consumer.wait(0);
      dev.signal('SIGTERM');
      expect(await dev.wait(30_000)).toMatchObject({
        code: 0,
        stderr: expect.not.stringContaining('Warning'),
      });

      const runExample = (file) => run({ program: node, args: [join(project, file)], cwd });
      expect(await runExample('planner.js')).toBe('hedgerow after 2 requests\n');
      const lines = (await runExample('reader.js')).trim().split('\n');
      expect(lines).toHaveLength(1000);
      expect(lines[999]).toMatch(/^999 \{"reading":999,/);
    }, 180_000);
  });
});
