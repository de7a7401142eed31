import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import {
  Child,
  describeWith,
  eventually,
  freePort,
  freePortBlock,
  node24,
  repoRoot,
  run,
  tempDir,
} from '@hedgerow/testkit/services';

const INSTALL_TIMEOUT_MS = 400_000;
const SAMPLE_RECORDS = 3000;

function codeBlocks(page, language) {
  const text = readFileSync(join(repoRoot, page), 'utf8');
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, code]) => code);
}

const pathWith = (node) => ({ PATH: dirname(node) + delimiter + process.env.PATH });

/** As a user runs it: without the variables that `npm test` sets for this checkout. */
function npm(cwd, args, node = process.execPath) {
  const inherited = /^npm_(package_|lifecycle_|command|execpath|node_execpath|config_local_prefix)/;
  const env = {
    ...Object.fromEntries(
      Object.keys(process.env).flatMap((name) => (inherited.test(name) ? [[name, undefined]] : [])),
    ),
    ...pathWith(node),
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
  await npm(copy, ['pack']);
  return join(
    copy,
    readdirSync(copy).find((name) => name.endsWith('.tgz')),
  );
}

describeWith(['node24'], 'installed outside the checkout', () => {
  const nodes = { [`this Node (${process.version})`]: async () => process.execPath, 'Node 24': node24 };
  const projects = { 'a tarball': tempDir('from-tarball'), 'a git URL': tempDir('from-git') };

  beforeAll(async () => {
    const copy = await copyOfCheckout();
    const install = async (project, source, node) => {
      writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
      await npm(project, ['install', source, 'kafkajs', '@types/node@20'], node);
    };
    await Promise.all([
      pack(copy).then((tarball) => install(projects['a tarball'], tarball)),
      node24().then((node) => install(projects['a git URL'], `git+file://${copy}`, node)),
    ]);
  }, 2 * INSTALL_TIMEOUT_MS);

  // An install has no lockfile: npm takes the newest release in each range that accepts the running Node.
  it('brings only dependencies that accept this Node, and each of ours loads', async () => {
    const cwd = projects['a tarball'];
    const query = async (selector) => JSON.parse(await npm(cwd, ['query', selector]));
    const [declaring, accepting] = await Promise.all([
      query(':attr(engines, [node])'),
      query(`:semver(${process.versions.node}, :attr(engines, [node]), satisfies)`),
    ]);
    const accepted = new Set(accepting.map(({ pkgid }) => pkgid));
    expect(declaring.length).toBeGreaterThan(50);
    const refusing = declaring.filter(({ pkgid }) => !accepted.has(pkgid));
    expect(refusing.map(({ pkgid, engines }) => `${pkgid} needs ${engines.node}`)).toEqual([]);

    const { dependencies } = JSON.parse(readFileSync(join(repoRoot, 'package.json'), 'utf8'));
    const input = Object.keys(dependencies)
      .map((name) => `import '${name}';`)
      .join('\n');
    await run({ program: process.execPath, args: ['--input-type=module'], input, cwd });
  }, 120_000);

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

    it.each(Object.keys(nodes))(
      "runs the README's consumer and the library's examples on %s",
      async (name) => {
        const node = await nodes[name]();
        const cwd = tempDir('user');
        const address = `127.0.0.1:${await freePortBlock()}`;
        const overrides = [
          `reader.listeners=PLAINTEXT://${address}`,
          `reader.http.listener=127.0.0.1:${await freePort()}`,
        ];
        const dev = new Child({
          program: join(project, 'node_modules/.bin/hedgerow'),
          args: ['dev', '--sample', ...overrides.flatMap((setting) => ['--override', setting])],
          env: pathWith(node),
          cwd,
        });
        await eventually(() => expect(dev.stdout + dev.stderr).toContain(`ready at ${address}`), 60_000);

        const [example] = codeBlocks('README.md', 'js');
        expect(example).toContain('127.0.0.1:9192');
        writeFileSync(join(project, 'consume.mjs'), example.replace('127.0.0.1:9192', address));
        const consumer = new Child({ program: node, args: [join(project, 'consume.mjs')] });
        await eventually(
          () => expect(consumer.stdout.match(/celsius/g)?.length).toBe(SAMPLE_RECORDS),
          60_000,
        );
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
      },
      180_000,
    );
  });
});
