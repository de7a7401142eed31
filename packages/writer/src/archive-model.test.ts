import { copyFileSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runHistory } from './testing/archive-model.js';

/** HEDGEROW_MODEL_SEEDS=500 runs more, and HEDGEROW_MODEL_SEEDS=17-17 replays one. */
const [last, first = 1] = (process.env.HEDGEROW_MODEL_SEEDS ?? '30').split('-').map(Number).reverse();
/** In these, a recovery meets an upload that was never committed, or a cut that nothing shows. */
const RARE_SEEDS = process.env.HEDGEROW_MODEL_SEEDS ? [] : [170, 172, 286, 297, 348, 396, 744];
const seeds = [...Array.from({ length: last - first + 1 }, (_, n) => first + n), ...RARE_SEEDS];

const seen = new Set<string>();
let directory: string;
let count = 0;

const fresh = async () => ({ kind: 'sqlite', path: join(directory, `${count++}.db`) }) as const;
async function copy({ path }) {
  const settings = await fresh();
  for (const end of ['', '-wal']) if (existsSync(path + end)) copyFileSync(path + end, settings.path + end);
  return settings;
}

beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), 'hedgerow-model-'));
});
afterEach(() => rmSync(directory, { recursive: true }));

it.each(seeds)(
  'loses nothing, brings nothing back, and rebuilds the same archive after history %i',
  (seed) => runHistory(seed, { fresh, copy }, seen),
  120_000,
);

(seeds.length >= 30 ? it : it.skip)('met every kind of event in those histories', () => {
  expect([...seen].sort()).toEqual(['crash', 'fill', 'freeze', 'gap', 'merge', 'restore', 'set aside']);
});
