import { keyFor } from './environment.js';
import { KEY_NAMES } from './keys/table.js';
import { load, POSTGRES, problem, refusal, S3 } from './testing/load.js';

const variableFor = (key) =>
  `KAFKA_${key.replaceAll('_', '__').replaceAll('-', '___').replaceAll('.', '_').toUpperCase()}`;
const asVariables = (settings) =>
  Object.fromEntries(Object.entries(settings).map(([key, value]) => [variableFor(key), value]));
const INKLESS = asVariables({ ...S3, ...POSTGRES, 'inkless.control.plane.password': 'p\\w #1' });
const settingOf = ({ effective }, key) => effective.find((setting) => setting.key === key);

describe("names as Kafka's image takes them", () => {
  it('can spell every key', () => {
    const keys = KEY_NAMES.filter((key) => /^(reader|inkless)\./.test(key));
    expect(keys.map(variableFor).map(keyFor)).toEqual(keys);
    expect(keyFor('KAFKA_READER_A__B___C')).toBe('reader.a_b-c');
  });

  it("finds Inkless's index in the environment, shows the variable, and hides the password", () => {
    const loaded = load('', { env: INKLESS });
    expect(loaded.warnings).toEqual([]);
    expect(loaded.config.index).toMatchObject({ owner: 'inkless', primary: { password: 'p\\w #1' } });
    expect(settingOf(loaded, 'inkless.control.plane.password')).toMatchObject({
      value: '****',
      source: '$KAFKA_INKLESS_CONTROL_PLANE_PASSWORD',
    });
  });

  it("finds Inkless's index in the file", () => {
    const loaded = load(asVariables({ ...S3, ...POSTGRES }));
    expect(loaded.config.index.owner).toBe('inkless');
    expect(settingOf(loaded, 'inkless.control.plane.username').source).toMatch(/server\.properties:4$/);
  });

  it('fills only what the file and the overrides leave unset', () => {
    const env = { KAFKA_READER_LOG_LEVEL: 'error' };
    const level = (file, overrides = []) => load(file, { env, overrides }).config.logLevel;
    expect(level('')).toBe('error');
    expect(level('KAFKA_READER_LOG_LEVEL=debug')).toBe('debug');
    expect(level('reader.log.level=warn\nKAFKA_READER_LOG_LEVEL=debug')).toBe('warn');
    expect(level('reader.log.level=warn', ['KAFKA_READER_LOG_LEVEL=silent'])).toBe('silent');
    expect(level('', ['reader.log.level='])).toBe('info');
  });

  it('names the variable that has a bad value or is misspelt', () => {
    expect(refusal('', { env: { KAFKA_READER_LOG_LEVEL: 'loud' } }).message).toMatch(
      /^\$KAFKA_READER_LOG_LEVEL: reader.log.level: must be one of/,
    );
    expect(problem('', { env: { KAFKA_READER_LOG_LEVLE: 'warn' } })).toMatch(/Did you mean reader.log.level/);
  });

  it('is not upset by variables that have other uses', () => {
    const env = {
      KAFKA_READER_PORT: 'tcp://10.0.0.1:9192',
      KAFKA_READER_PORT_9192_TCP_ADDR: '10.0.0.1',
      KAFKA_READER_SERVICE_HOST: '10.0.0.1',
      KAFKA_INKLESS_0_SERVICE_PORT_CLIENT: '9092',
      KAFKA_READER_LOG: 'debug',
      KAFKA_HEAP_OPTS: '-Xmx1g',
    };
    const loaded = load('reader.log.level=${env:KAFKA_READER_LOG}', { env });
    expect(loaded).toMatchObject({ warnings: [], config: { logLevel: 'debug' } });
  });

  it.each(['export ', '- ', 'KAFKA_CFG_'])('refuses a control plane that "%s" would hide', (prefix) => {
    const name = `${prefix.startsWith('KAFKA') ? '' : 'KAFKA_'}INKLESS_CONTROL_PLANE_CONNECTION_STRING`;
    const { message } = refusal(`${prefix}${name}=jdbc:postgresql://db/x?password=hunter2`);
    expect(message).toMatch(/hides the setting|Did you mean inkless.control.plane.connection.string/);
    expect(message).not.toContain('hunter2');
  });
});
