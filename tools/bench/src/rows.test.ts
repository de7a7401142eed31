import { latency, mean, ratio, speed } from './figures.js';
import { atLeast, atMost, noHigher, noLower } from './rows.js';
import { MIB, times } from './stats.js';

it('takes a percentile by nearest rank over all rounds, and shows each round in the spread', () => {
  const turns = [0, 500].map((first) => ({ latenciesMs: times(500, (index) => first + 500 - index) }));
  expect(atMost('p99', latency(turns, 99), 990)).toMatchObject({
    measured: '990 ms',
    spread: '495 to 995',
    verdict: 'met',
  });
});

it('lets a slow round weigh by the time that it took', () => {
  const turns = [1, 9].map((seconds) => ({ bytes: 90 * MIB, seconds }));
  expect(speed(turns)).toMatchObject({ value: 18, rounds: [90, 10] });
});

it('judges the exact figure, not the rounded one', () => {
  expect(atLeast('gain', ratio(mean([3.9999], ''), mean([1], '')), 4).verdict).toBe('missed');
});

it('never counts a figure without samples as met', () => {
  expect(atMost('p99', latency([{ latenciesMs: [] }], 99), 1000).verdict).toBe('missed');
});

it('gives no verdict where a contender was left out', () => {
  expect(atLeast('gain', ratio(mean([2], ''), speed([])), 1)).toMatchObject({
    measured: 'n/a (2 against n/a)',
    verdict: 'no target',
  });
});

it('allows a guarded figure to be worse than the release by its spread, and no more', () => {
  const release = mean([95, 105], ' ms');
  expect([109, 111].map((value) => noHigher('cost', mean([value], ' ms'), release).verdict)).toEqual([
    'met',
    'missed',
  ]);
  expect([91, 89].map((value) => noLower('speed', mean([value], ''), release).verdict)).toEqual([
    'met',
    'missed',
  ]);
});
