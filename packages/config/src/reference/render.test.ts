import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KEY_NAMES, KEYS } from '../keys/table.js';
import { load } from '../testing/load.js';
import { renderConfigurationReference } from './render.js';

const page = renderConfigurationReference();

it('matches docs/configuration.md (UPDATE_DOCS=1 rewrites it)', () => {
  const path = join(__dirname, '../../../../docs/configuration.md');
  if (process.env.UPDATE_DOCS) writeFileSync(path, page);
  expect(readFileSync(path, 'utf8')).toBe(page);
});

it('describes every key, whole or as a prefix and an ending', () => {
  const isShown = (text) => page.includes(`\`${text}\``);
  const isShownInParts = (key) =>
    [...key.matchAll(/\./g)].some(
      ({ index }) =>
        isShown(key.slice(index + 1)) &&
        (isShown(key.slice(0, index + 1)) || isShown(`${key.slice(0, index + 1)}*`)),
    );
  expect(KEY_NAMES.filter((key) => !isShown(key) && !isShownInParts(key))).toEqual([]);
});

it('shows only defaults that their own types accept', () => {
  const isValid = ({ type, default: value }) =>
    value === undefined || type.parse(String(value)) !== undefined;
  expect(KEY_NAMES.filter((key) => !isValid(KEYS[key]))).toEqual([]);
});

it.each(['archive', 'serve'])('opens with an example that %s accepts', (command) => {
  const [, example] = /```properties\n(.*?)```/s.exec(page);
  expect(load(example, { command })).toMatchObject({ warnings: [], config: { storage: { kind: 's3' } } });
});
