import { tempDir } from '@hedgerow/testkit/services';
import { failed } from '../rows.js';
import { betweenMarkers, renderTables } from './markdown.js';
import { addResult, readResults } from './results.js';

const result = (name, more = {}) => ({
  name,
  machine: 'a machine',
  ranAt: '2027-01-01',
  options: { seed: 1 },
  rows: [],
  peaksMib: [],
  ...more,
});

it('replaces the result of a scenario that was run again, and keeps the others', () => {
  const directory = tempDir('results');
  for (const each of [result('b'), result('a'), result('b', { seconds: 2 })]) addResult(directory, each);
  expect(readResults(directory)).toEqual([result('a'), result('b', { seconds: 2 })]);
});

it('publishes a failure, a scenario that was not run and a broken memory promise as such', () => {
  const sections = { Speed: ['a', 'b'].map((name) => ({ name, title: name.toUpperCase() })) };
  const tables = renderTables(sections, [
    result('a', { rows: [failed('It timed out')], peaksMib: [300, 713] }),
  ]);
  expect(tables).toMatch(/A \(`a`\) .* It timed out .*\*\*failed\*\*/);
  expect(tables).toContain('B (`b`) | Not run');
  expect(tables).toMatch(/713 MiB, in `a`.*\*\*missed\*\* by 1 of them/);
});

it('rewrites only what lies between the markers of a page', () => {
  const page = (table) => `before\n<!-- bench:start -->\n\n${table}\n<!-- bench:end -->\nafter`;
  expect(betweenMarkers(page('old\n'), 'new\n')).toBe(page('new\n'));
  expect(() => betweenMarkers('no markers', 'new\n')).toThrow('lacks');
});
