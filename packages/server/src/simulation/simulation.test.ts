import { Answer } from '../../../reader/src/answer.js';
import { FetchSession } from '../../../reader/src/fetch-session.js';
import { KnownLog } from '../../../reader/src/known-log.js';
import { ListedRows } from '../../../reader/src/listed-rows.js';
import { PartitionStream } from '../../../reader/src/partition-stream.js';
import { StoreSource } from '../../../reader/src/store-source.js';
import { Authorizer } from '../authorizer.js';
import { simulate } from './testing/simulate.js';

const FIRST_SEED = Number(process.env.HEDGEROW_FIRST_SEED ?? 1);
const SEEDS = Number(process.env.HEDGEROW_SEEDS ?? 200);
const TIMEOUT_MS = 120_000 + 2000 * SEEDS;

it(
  `gives every consumer its records, in time, and returns all memory, in ${SEEDS} histories`,
  async () => {
    const failures = [];
    let batchCount = 0;
    for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
      await simulate(seed).then(
        (outcome) => {
          batchCount += outcome.batchCount;
        },
        (error) => failures.push(`HEDGEROW_FIRST_SEED=${seed} HEDGEROW_SEEDS=1: ${error.message}`),
      );
    }
    expect(failures).toEqual([]);
    expect(batchCount).toBeGreaterThan(SEEDS);
  },
  TIMEOUT_MS,
);

it('replays a seed exactly', async () => {
  const digests = [];
  for (const seed of [3, 4, 3, 4]) digests.push((await simulate(seed)).digest);
  expect(digests.slice(2)).toEqual(digests.slice(0, 2));
  expect(digests[0]).not.toBe(digests[1]);
});

describe('catches a planted fault:', () => {
  let uproot: () => unknown;
  afterEach(() => void uproot());

  /** Wraps a method: `replacement` gets the original, bound, and then the arguments. A spy would keep every call. */
  const plant = ({ prototype }, name, replacement) => {
    const original = prototype[name];
    prototype[name] = function (...args) {
      return replacement.call(this, original.bind(this), ...args);
    };
    uproot = () => Object.assign(prototype, { [name]: original });
  };

  it.each([
    ['a response that keeps its memory', /^Memory/, [], () => plant(Answer, 'release', () => {})],
    [
      'a row that is left out',
      /^Records/,
      [],
      () => plant(ListedRows, 'skip', (skip, count) => skip(count && count + 1)),
    ],
    [
      'a late answer',
      /^Deadline/,
      [],
      () => plant(FetchSession, 'collect', (collect, terms) => collect({ ...terms, deadline: Infinity })),
    ],
    [
      'a right that is taken for granted',
      /^Rights/,
      ['revoke'],
      () => plant(Authorizer, 'holds', (holds, grant) => holds(Object.assign(grant, { mayRead: true }))),
    ],
    [
      'a consumer whose topic is forgotten',
      /^Re-created/,
      ['recreate'],
      () =>
        plant(PartitionStream, 'unreadable', function (unreadable, now) {
          this.followedId = null;
          return unreadable(now);
        }),
    ],
    [
      'a partition that never gets its turn',
      /^Progress/,
      [],
      () =>
        plant(
          StoreSource,
          'deliver',
          (deliver, answer, fetch, maxBytes) => maxBytes > 1 && deliver(answer, fetch, maxBytes),
        ),
    ],
    [
      'a gap that is crossed unasked',
      /^Records/,
      ['lose'],
      () =>
        plant(KnownLog, 'update', (update, log, askedAt) => update(log && { ...log, openGaps: [] }, askedAt)),
    ],
  ])(
    '%s',
    async (_, violation, faults, plantFault) => {
      plantFault();
      let message = '';
      for (let seed = 1; seed <= 60 && !violation.test(message); seed++) {
        message = await simulate(seed, faults).then(
          () => '',
          (error) => error.message,
        );
      }
      expect(message).toMatch(violation);
    },
    240_000,
  );
});
