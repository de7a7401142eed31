import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Child, describeWith, repoRoot, tempDir } from '@hedgerow/testkit/services';

const TIMEOUT_MS = 400_000;

function campaign(...args: string[]) {
  return new Child({
    program: process.execPath,
    args: ['--import', 'tsx', 'tools/campaign/src/main.ts', ...args],
    cwd: repoRoot,
    // The logs of a planted failure are not worth keeping.
    env: args.includes('--plant') ? { TMPDIR: tempDir('campaign') } : {},
  }).wait(TIMEOUT_MS - 10_000);
}

describeWith(['postgres', 'redis', 'kafka'], 'the fault campaign', () => {
  let runs: Record<'plain' | 'planted', ReturnType<typeof campaign>>;

  // Side by side, since both spend most of their time waiting.
  beforeAll(() => {
    runs = {
      plain: campaign('--seed', '1', '--seeds', '3', '--duration', '4'),
      planted: campaign('--seed', '6', '--duration', '2', '--plant'),
    };
  });

  it(
    'finds nothing wrong in any set-up, with faults that hit and reads on both paths',
    async () => {
      const { code, stdout, stderr } = await runs.plain;
      if (code !== 0) throw new Error(stdout + stderr);
      for (const setup of ['dev', 'archive', 'disk']) {
        expect(stdout).toMatch(
          new RegExp(`\\(${setup}\\) passed in .*: [1-9]\\d* faults hit, [1-9]\\d* records`),
        );
      }
      expect(stdout).toMatch(/[1-9]\d* hot and [1-9]\d* cold reads/);
    },
    TIMEOUT_MS,
  );

  it(
    'catches records that were deleted behind its back, and says how to see it again',
    async () => {
      const { code, stdout } = await runs.planted;
      expect(stdout).toMatch(/skipped: .* on backlog-0 got 10 when 0 was due/);
      expect(stdout).toMatch(/Schedule:\n +\d\.\d s {2}\w/);
      expect(stdout).toContain('Again: npm run campaign -- --seed 6 --duration 2 --setup dev --plant');
      expect(existsSync(join(stdout.match(/^Logs: (.*)/m)?.[1] ?? '', 'reader.log'))).toBe(true);
      expect(code).toBe(1);
    },
    TIMEOUT_MS,
  );
});
