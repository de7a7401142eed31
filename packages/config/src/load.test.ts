import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import fc from 'fast-check';
import {
  ConfigError,
  defaultPlannerSettings,
  defaultReaderSettings,
  keysNeedingRestart,
  loadConfig,
} from './index.js';
import { KEY_NAMES } from './keys/table.js';
import { load, POSTGRES, problem, refusal, S3, scratch, write } from './testing/load.js';

const brokerFile = readFileSync(join(__dirname, 'testing/server.properties'), 'utf8');
const PASSWORD = 'inkless.control.plane.password';
const withPassword = (password) => ({ ...S3, ...POSTGRES, [PASSWORD]: password });
const passwordOf = (loaded) => loaded.config.index.primary.password;

describe('loading', () => {
  it('runs dev on loopback, SQLite and a directory with no file at all', () => {
    const { config, warnings } = loadConfig({ overrides: [], command: 'dev', env: {} });
    expect(warnings).toEqual([]);
    expect(config).not.toHaveProperty('broker');
    expect(config).toMatchObject({
      listener: {
        bind: { host: '127.0.0.1', port: 9192 },
        advertised: { host: '127.0.0.1', port: 9192 },
        tls: null,
      },
      http: { host: '127.0.0.1', port: 9464 },
      index: { kind: 'sqlite', path: resolve('hedgerow-data/index.sqlite') },
      storage: { kind: 'directory', path: resolve('hedgerow-data/objects') },
      planner: defaultPlannerSettings,
      reader: defaultReaderSettings,
      redis: null,
    });
  });

  it("takes a broker's whole file, whatever is in the keys that it ignores", () => {
    const { config, warnings } = load(brokerFile, { command: 'serve' });
    expect(warnings).toEqual([]);
    expect(config).toMatchObject({
      broker: { bootstrapServers: [{ host: 'kafka-1.example.com', port: 9092 }], protocol: 'SASL_PLAINTEXT' },
      index: { owner: 'inkless', primary: { password: 'päss' }, replica: null },
      storage: { kind: 's3', bucket: 'diskless', pathStyle: true },
      planner: { hedge: { fixed: { firstByteMs: 100, totalMs: 1500 } } },
    });
  });

  it('reports every mistake at once, with its key and its line or override', () => {
    const { message } = refusal('# tuning\nreader.max.connections=0\n\nreader.log.level=loud\n', {
      overrides: ['reader.poll.interval.ms=10ms'],
    });
    expect(message.replaceAll(`${scratch}/`, '').split('\n')).toEqual([
      'server.properties:2: reader.max.connections: must be a whole number from 1, not "0"',
      'server.properties:4: reader.log.level: must be one of debug, info, warn, error, silent, not "loud"',
      '--override: reader.poll.interval.ms: must be a whole number, with no unit or separator',
    ]);
  });

  it('lets an override replace or unset a key, and takes it literally', () => {
    const overrides = [`${PASSWORD}=a\\b=c #d`, 'inkless.fetch.hedge.ttfb.threshold.ms='];
    const loaded = load(brokerFile, { overrides });
    expect(passwordOf(loaded)).toBe('a\\b=c #d');
    expect(loaded.config.planner.hedge.fixed).toEqual({ firstByteMs: 0, totalMs: 1500 });
  });

  it('refuses an override with no value, without repeating it', () => {
    expect(refusal('', { overrides: ['hunter2'] }).message).toBe(
      '--override: override number 1 is not of the form key=value',
    );
    expect(problem('', { overrides: ['reader.max.connections='] })).toMatch(/is empty/);
  });

  it('names a file that is missing, a directory or too large', () => {
    expect(refusal('', { file: join(scratch, 'none') }).message).toMatch(/none: there is no such file/);
    expect(refusal('', { file: scratch }).message).toMatch(/it is a directory/);
    expect(refusal(Buffer.alloc(4 * 1024 * 1024 + 1, '#')).message).toMatch(/larger than 4 MiB/);
  });

  it('answers any text for any key with settings or a ConfigError', () => {
    const value = fc.oneof(
      fc.string(),
      fc.integer().map(String),
      fc.constantFrom('true', 'SSL://:1', 'a:1', '${x:y}', 'file://%'),
    );
    const overrides = fc.array(fc.tuple(fc.constantFrom(...KEY_NAMES), value).map((pair) => pair.join('=')));
    const command = fc.constantFrom('dev', 'serve', 'archive', 'trim', 'check', 'explain');
    const outcome = (options) => {
      try {
        return loadConfig(options).config.memoryMaxBytes > 0;
      } catch (error) {
        return error instanceof ConfigError;
      }
    };
    fc.assert(fc.property(fc.record({ overrides, command, env: fc.constant({}) }), outcome), {
      seed: 1,
      numRuns: 200,
    });
  });
});

describe('files as people save them', () => {
  const accented = brokerFile.replace('p\\u00e4ss', 'päss');
  const windows = `\ufeff${accented.replaceAll('\n', '\r\n')}`;

  it.each([
    ['Latin-1', Buffer.from(accented, 'latin1')],
    ['UTF-8 with a byte-order mark and CRLF', Buffer.from(windows)],
    ['UTF-16LE', Buffer.from(windows, 'utf16le')],
    ['UTF-16BE', Buffer.from(windows, 'utf16le').swap16()],
    ['spaces and tabs after values', brokerFile.replace(/(?<!\\)\n/g, ' \t\n')],
    ['indents and spaces around the separator', brokerFile.replace(/^([\w.]+)=/gm, '  $1 : ')],
    ['booleans in capitals', brokerFile.replaceAll('=true', '=TRUE')],
  ])('reads %s like a clean file', (_, contents) => {
    expect(load(contents).effective).toEqual(load(brokerFile).effective);
    expect(passwordOf(load(contents))).toBe('päss');
  });

  it('sees the first key behind a byte-order mark', () => {
    expect(load('\ufeffreader.max.connections=7').config.limits.maxConnections).toBe(7);
  });

  it("reads unmarked UTF-8 in a broker's key as the broker does, and says so", () => {
    const loaded = load(accented);
    expect(passwordOf(loaded)).toBe('pÃ¤ss');
    expect(loaded.warnings).toMatchObject([{ key: PASSWORD, message: expect.stringMatching(/Latin-1/) }]);
  });

  it('warns of a file that is empty', () => {
    expect(load('').warnings).toEqual([{ message: expect.stringMatching(/sets no keys/) }]);
  });

  it('refuses UTF-16 with no byte-order mark', () => {
    expect(refusal(Buffer.from(brokerFile, 'utf16le')).message).toMatch(/UTF-16/);
  });

  it('takes the last of a repeated key, and points at the other', () => {
    const { config, warnings } = load('reader.max.connections=1\nreader.max.connections=2');
    expect(config.limits.maxConnections).toBe(2);
    expect(warnings).toMatchObject([
      { origin: { line: 2 }, message: 'replaces a different value on line 1' },
    ]);
  });

  it('skips a comment after a number, but keeps a # in a password', () => {
    const loaded = load({ ...withPassword('a #b'), 'reader.max.connections': '7 # for now' });
    expect(loaded.config.limits.maxConnections).toBe(7);
    expect(passwordOf(loaded)).toBe('a #b');
    expect(loaded.warnings).toHaveLength(2);
  });

  it.each([
    ['reader.data.dir=C:\\temp\\new', /single backslash/],
    ['reader.data.dir=C:\\users\\kafka', /single backslash/],
    ['reader.data.dir=/data # the big disk', /comments on their own line/],
    ['reader.data.dir="/data"', /quotes/],
    ['reader.data.dir=~/data', /env:HOME/],
    ['reader.data.dir=/home/josé', /Latin-1/],
    ['reader.max.connections="7"', /quotes/],
    ['reader.max.connections=10,000', /no unit or separator/],
    ['reader.max.connections=2147483648', /at most 2147483647/],
    ['reader.cold.sharing.enabled=yes', /true or false/],
  ])('names the cause for %s', (line, cause) => {
    expect(problem(line)).toMatch(cause);
  });

  it('takes a Windows path with doubled backslashes, and a broken escape in an ignored key', () => {
    const { config } = load('log.dirs=C:\\users\\kafka\nreader.data.dir=C\\:\\\\users\\\\kafka');
    expect(config.storage.path).toContain('C:\\users\\kafka');
  });
});

describe('unknown keys', () => {
  it.each([
    ['reader.listener', 'reader.listeners'],
    ['Reader.Listeners', 'reader.listeners'],
    ['raeder.listeners', 'reader.listeners'],
    ['reader.fetch.hedge.ttfb.threshold.ms', 'inkless.fetch.hedge.ttfb.threshold.ms'],
    ['inkless.controlplane.connection.string', 'inkless.control.plane.connection.string'],
  ])('refuses %s and suggests %s', (key, meant) => {
    expect(problem({ [key]: 1 })).toBe(`${key}: is not a known key. Did you mean ${meant}?`);
  });

  it.each(['inkless.fetch.hedge.ttfb.treshold.ms', 'fetch.hedge.ttfb.threshold.ms'])('warns of %s', (key) => {
    expect(load({ [key]: 1 }).warnings).toMatchObject([
      { key, message: expect.stringContaining('inkless.fetch.hedge.ttfb.threshold.ms?') },
    ]);
  });

  it("says nothing of a broker's keys that resemble ours", () => {
    const keys = {
      'max.connections': 1,
      'ssl.keystore.type': 'JKS',
      'leader.imbalance.check.interval.seconds': 1,
      constructor: 1,
    };
    expect(load(keys).warnings).toEqual([]);
  });
});

describe('placeholders', () => {
  it('resolves the environment, a properties file and a directory', () => {
    const secrets = write('secrets.properties', 'db=pä${env:X}\n');
    write('mounted', 'from-dir\n');
    expect(passwordOf(load(withPassword('a${env:X}'), { env: { X: '$&' } }))).toBe('a$&');
    expect(passwordOf(load(withPassword(`\${file:${secrets}:db}`)))).toBe('pä${env:X}');
    expect(passwordOf(load(withPassword(`\${dir:${scratch}:mounted}`)))).toBe('from-dir');
  });

  it("follows the file's own names for Kafka's providers, and their limits", () => {
    const providers = {
      'config.providers.e.class': 'org.apache.kafka.common.config.provider.EnvVarConfigProvider',
      'config.providers.e.param.allowlist.pattern': 'DB_.*',
      'config.providers.file.param.allowed.paths': join(scratch, 'allowed'),
    };
    const env = { DB_PASSWORD: 'yes', OTHER: 'no' };
    expect(passwordOf(load({ ...providers, ...withPassword('${e:DB_PASSWORD}') }, { env }))).toBe('yes');
    expect(problem({ ...providers, ...withPassword('${e:OTHER}') }, { env })).toMatch(/allowlist/);
    expect(problem({ ...providers, ...withPassword(`\${file:${scratch}/allowed-not:a}`) })).toMatch(
      /allowed.paths/,
    );
  });

  it.each([
    ['hunter2${env:MISSING}', /MISSING, which is not set/],
    ['hunter2${DB_PASSWORD}', /write \$\{env:NAME\}/],
    ['${hunter2:x}', /unknown provider/],
    ['hunter2${vault:db:password}', /com.example.Vault, which only a JVM can load/],
    ['hunter2${file:/no/such/file:db}', /no such file/],
  ])('refuses %s by its key, never its value', (value, cause) => {
    const found = problem({ 'config.providers.vault.class': 'com.example.Vault', ...withPassword(value) });
    expect(found).toMatch(cause);
    expect(found).toContain(PASSWORD);
    expect(found).not.toContain('hunter2');
  });

  it('does not repeat a value that came from a placeholder or a swallowed line', () => {
    expect(problem('reader.log.level=${env:X}', { env: { X: 'hunter2' } })).not.toContain('hunter2');
    expect(problem('reader.log.level=info\\\npassword=hunter2')).not.toContain('hunter2');
  });
});

describe('effective settings', () => {
  const find = ({ effective }, key) => effective.find((setting) => setting.key === key);

  it('gives each value with its source, derived defaults included', () => {
    const loaded = load(brokerFile, { overrides: ['reader.log.level=debug'] });
    expect(find(loaded, 'reader.log.level')).toEqual({
      key: 'reader.log.level',
      value: 'debug',
      source: '--override',
      reloads: true,
    });
    expect(find(loaded, 'inkless.storage.s3.region')).toMatchObject({
      source: expect.stringMatching(/properties:27$/),
      reloads: false,
    });
    expect(find(loaded, 'reader.hedge.budget.percent')).toMatchObject({ value: '100', source: 'default' });
    expect(find(loaded, 'reader.bootstrap.servers').value).toBe('kafka-1.example.com:9092');
    expect(find(loaded, 'reader.redis.url').value).toBeNull();
  });

  it.each([
    ['//db/x?sslmode=require&password=hunter2&sslpassword=hunter2', '//db/x?sslmode=require&****&****'],
    ['//me:hunter2@db/x', '//****@db/x'],
    ['//me:hunter2?@db/x', '//****'],
    ['//db/x?password=a@hunter2', '//****'],
    ['//db/x;password=hunter2', '//****'],
  ])('masks the secrets in jdbc:postgresql:%s', (url, shown) => {
    const key = 'inkless.control.plane.connection.string';
    const loaded = load({
      ...withPassword('hunter2'),
      [key]: `jdbc:postgresql:${url}`,
      'reader.redis.url': 'redis://:hunter2@cache:6379',
      'reader.archive.sasl.jaas.config': 'PlainLoginModule required username=a password=hunter2;',
      'inkless.storage.azure.sas.token': 'hunter2',
      'inkless.storage.backend.class': 'io.aiven.inkless.storage_backend.s3.S3Storage',
    });
    expect(find(loaded, key).value).toBe(`jdbc:postgresql:${shown}`);
    expect(JSON.stringify(loaded.effective)).not.toContain('hunter2');
  });

  it('names the changed keys that need a restart, masked ones too', () => {
    const before = load(withPassword('old')).effective;
    const tuned = { 'inkless.fetch.hedge.ttfb.threshold.ms': 50, 'reader.memory.max.bytes': 2 ** 30 };
    expect(keysNeedingRestart(before, load({ ...tuned, ...withPassword('old') }).effective)).toEqual([]);
    const after = load({ ...withPassword('new'), 'reader.max.connections': 5 }).effective;
    expect(keysNeedingRestart(before, after)).toEqual(['reader.max.connections', PASSWORD]);
  });
});
