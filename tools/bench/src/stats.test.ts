import { atLeast, atMost, either, ratio } from './rows.js';
import { percentile, tailCurve, times } from './stats.js';

const oneTo = (count) => times(count, (index) => count - index);

describe('percentiles', () => {
  it('takes the nearest rank', () => {
    expect(percentile(oneTo(1000), 50)).toBe(500);
    expect(percentile(oneTo(1000), 99)).toBe(990);
    expect(percentile(oneTo(10_000), 99.9)).toBe(9990);
  });

  it('gives none with fewer than ten samples beyond it', () => {
    expect(percentile(oneTo(999), 99)).toBeNaN();
    expect(percentile(oneTo(9999), 99.9)).toBeNaN();
    expect(tailCurve(oneTo(1000)).at(-1).percent).toBeLessThanOrEqual(99);
  });
});

describe('verdicts', () => {
  it('judges the exact figure, not the rounded one', () => {
    expect(atLeast('gain', ratio(3.9999, 1, ' ms'), 4).verdict).toBe('missed');
    expect(atMost('cost', ratio(3, 2, ' ms'), 1.5).verdict).toBe('met');
  });

  it('does not judge a figure that lacks samples', () => {
    const row = atMost('cost', ratio(percentile(oneTo(100), 99), 1, ' ms'), 1000);
    expect(row).toMatchObject({ measured: 'n/a', verdict: 'too few samples' });
  });

  it('meets a target of two parts when one is met', () => {
    const [met, missed] = [2, 0].map((value) => atLeast('gain', { value, unit: 'x' }, 1));
    expect(
      [either(met, missed), either(missed, met), either(missed, missed)].map((row) => row.verdict),
    ).toEqual(['met', 'met', 'missed']);
  });
});
