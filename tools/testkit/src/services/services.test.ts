import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from './child.js';
import { eventually } from './eventually.js';
import { installOnce } from './install.js';
import { repoRoot, tempDir } from './paths.js';
import { acceptsConnections, claimPortBlock, freePort } from './ports.js';
import { parseMetrics } from './prometheus-text.js';

it('ends a server when the process that started it is killed', async () => {
  const port = await freePort();
  const server = {
    program: process.execPath,
    args: ['-e', `net.createServer().listen(${port}, '127.0.0.1')`],
  };
  const script = `import('./tools/testkit/src/services/child.ts').then(({ Child }) => {
    new Child(${JSON.stringify(server)});
    setInterval(() => {}, 1000);
  })`;
  const parent = new Child({
    program: process.execPath,
    args: ['--import', 'tsx', '-e', script],
    cwd: repoRoot,
  });
  await eventually(() => acceptsConnections(port));
  parent.signal('SIGKILL');
  await eventually(async () => expect(await acceptsConnections(port)).toBe(false));
});

it('gives out blocks of ports that do not overlap', async () => {
  const blocks = await Promise.all(Array.from({ length: 40 }, claimPortBlock));
  const firsts = blocks.map(({ first }) => first).sort((a, b) => a - b);
  for (const block of blocks) block.release();
  expect(Math.min(...firsts.slice(1).map((first, index) => first - firsts[index]))).toBeGreaterThanOrEqual(
    34,
  );
});

it('installs once for racing callers, and again after a failure', async () => {
  const parent = tempDir('install');
  await expect(installOnce('x', '1', () => Promise.reject(new Error('broken')), parent)).rejects.toThrow(
    'broken',
  );
  const fill = (directory: string) =>
    new Child({ program: 'sh', args: ['-c', 'mkdir -p "$0"; echo run >> "$0/../runs"', directory] }).wait(
      30_000,
    );
  await Promise.all([1, 2, 3].map(() => installOnce('x', '1', fill, parent)));
  expect(readFileSync(join(parent, 'runs'), 'utf8')).toBe('run\n');
});

it('sums the series that carry the given labels', () => {
  const metrics = parseMetrics('# TYPE a counter\na{lane="hot",x="}\\""} 2\na{lane="cold"} 3\na_total 9\n');
  expect([metrics.sum('a'), metrics.sum('a', { lane: 'hot' }), metrics.sum('b')]).toEqual([5, 2, 0]);
});
