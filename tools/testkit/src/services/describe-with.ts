import type { Need } from '../setup/needs.js';

// Jest's globals, which the type check of sources does not load.
type Block = (name: string, body: () => void) => void;
declare const describe: Block & { skip: Block };
declare const it: Block;

/**
 * A suite that needs servers or clients. Jest's global set-up installs those that a test file names in
 * quotes. When one could not be had the suite is skipped with the reason, or fails under
 * HEDGEROW_REQUIRE_SERVICES=1.
 */
export function describeWith(needs: readonly Need[], name: string, suite: () => void): void {
  const unavailable: Partial<Record<Need, string>> = JSON.parse(process.env.HEDGEROW_UNAVAILABLE ?? '{}');
  const reasons = needs
    .flatMap((need) => (unavailable[need] ? `${need}: ${unavailable[need]}` : []))
    .join('\n');
  if (!reasons) {
    describe(name, suite);
  } else if (process.env.HEDGEROW_REQUIRE_SERVICES === '1') {
    describe(name, () =>
      it('has the services that it needs', () => {
        throw new Error(reasons);
      }),
    );
  } else {
    process.stderr.write(`\nSKIPPED "${name}", for want of ${reasons}\n`);
    describe.skip(name, suite);
  }
}
