import { Answer } from '../../../reader/src/answer.js';
import { FetchSession } from '../../../reader/src/fetch-session.js';
import { ListedRows } from '../../../reader/src/listed-rows.js';
import { PartitionStream } from '../../../reader/src/partition-stream.js';
import { SessionGrants } from '../../../reader/src/session-grants.js';
import { StoreSource } from '../../../reader/src/store-source.js';
import { ModelIndex } from './testing/model-storage.js';
import { simulate } from './testing/simulate.js';

const FIRST_SEED = Number(process.env.HEDGEROW_FIRST_SEED ?? 1);
const SEEDS = Number(process.env.HEDGEROW_SEEDS ?? 200);
const TIMEOUT_MS = 120_000 + 2000 * SEEDS;

afterEach(() => jest.restoreAllMocks());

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
  /** Wraps a method: `replacement` gets the original, bound, and then the arguments. */
  const plant = ({ prototype }, name, replacement) => {
    const original = prototype[name];
    jest.spyOn(prototype, name).mockImplementation(function (...args) {
      return replacement.call(this, original.bind(this), ...args);
    });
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
      'a grant that never lapses',
      /^Rights/,
      ['revoke'],
      () => plant(SessionGrants, 'live', (_, { grant }) => grant && { ...grant, renewAt: Infinity }),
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
        plant(ModelIndex, 'findBatches', async (find, queries) =>
          (await find(queries)).map(({ log, rows }) => ({ log: log && { ...log, openGaps: [] }, rows })),
        ),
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
