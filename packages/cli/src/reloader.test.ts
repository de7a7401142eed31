import { silentLogger } from '@hedgerow/runtime';
import { Reloader } from './reloader.js';

/** Three parts, of which the second cannot take the settings in `refused`. */
function rig(...refused) {
  const [file, parts, errors] = [{ config: 'first' }, ['first', 'first', 'first'], []];
  const source = () => ({ ...file, effective: [], warnings: [] });
  const reloader = new Reloader(source, source(), { ...silentLogger, error: (_, line) => errors.push(line) });
  for (const part of parts.keys()) {
    reloader.add(async (config) => {
      parts[part] = config;
      if (part === 1 && refused.includes(config)) throw new Error('refused');
    });
  }
  const reloadTo = (config) => {
    file.config = config;
    return reloader.reload();
  };
  return { parts, errors, reloadTo };
}

it('puts every part back to the last good settings when one fails half way', async () => {
  const { parts, errors, reloadTo } = rig('third');
  expect([await reloadTo('second'), await reloadTo('third')]).toEqual([true, false]);
  expect(parts).toEqual(['second', 'second', 'second']);
  expect(errors).toEqual(['Did not reload the settings; nothing has changed']);
});

it('says so when it cannot go back either', async () => {
  const { errors, reloadTo } = rig('first', 'second');
  expect(await reloadTo('second')).toBe(false);
  expect(errors).toEqual(['Did not reload the settings; some may have changed, so restart']);
});
