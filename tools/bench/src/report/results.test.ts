import { betweenMarkers, mergeResults } from './results.js';

it('replaces a scenario that was run again, and keeps the others in order', () => {
  const results = [{ name: 'b', seed: 1 }, { name: 'a', seed: 1 }, { name: 'gone' }, { name: 'b', seed: 2 }];
  expect(mergeResults(results, ['a', 'b', 'c'])).toEqual([
    { name: 'a', seed: 1 },
    { name: 'b', seed: 2 },
  ]);
});

it('rewrites only what lies between the markers of a page', () => {
  const page = (table) => `before\n<!-- bench:start -->\n\n${table}\n<!-- bench:end -->\nafter`;
  expect(betweenMarkers(page('old\n'), 'new\n')).toBe(page('new\n'));
  expect(betweenMarkers('no markers', 'new\n')).toBeNull();
});
