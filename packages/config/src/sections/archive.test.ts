import { pathToFileURL } from 'node:url';
import { load, problem, write } from '../testing/load.js';

const JAAS = 'reader.archive.sasl.jaas.config';
const MECHANISM = 'reader.archive.sasl.mechanism';
const base = { listeners: 'SASL_PLAINTEXT://kafka:9092', 'reader.archive.topics': 'orders' };
const asArchiver = { command: 'archive' };
const saslOf = (keys) => load({ ...base, ...keys }, asArchiver).config.archive.broker.sasl;

describe('topics', () => {
  it('matches names exactly and patterns whole, leaving out internal topics', () => {
    const { archive } = load('reader.archive.topics=a.b, logs-\\\\d{1,2} ,.*_offsets,', {
      command: 'dev',
    }).config;
    expect(archive.topics).toEqual(['a.b', 'logs-\\d{1,2}', '.*_offsets']);
    const names = ['a.b', 'aXb', 'logs-12', 'logs-123', 'my_offsets', '__consumer_offsets'];
    expect(names.filter(archive.includesTopic)).toEqual(['a.b', 'logs-12', 'my_offsets']);
  });

  it.each([
    ['logs-*', /write \.\*/],
    ['*', /write \.\*/],
    ['a b', /commas/],
    ['a)(b', /neither/],
    ['logs\\..*', /backslash/],
  ])('refuses %s', (topics, cause) => {
    expect(problem({ 'reader.archive.topics': topics })).toMatch(cause);
  });

  it('can be excluded from what a pattern selects, as repartition topics are by default', () => {
    const names = ['orders', 'tmp-1', 'tmp-kept', 'app-repartition'];
    const selected = (keys) =>
      names.filter(
        load({ 'reader.archive.topics': '.*,tmp-kept', ...keys }, { command: 'dev' }).config.archive
          .includesTopic,
      );
    expect(selected({})).toEqual(['orders', 'tmp-1', 'tmp-kept']);
    expect(selected({ 'reader.archive.exclude.topics': 'tmp-.*' })).toEqual([
      'orders',
      'tmp-kept',
      'app-repartition',
    ]);
    expect(selected({ 'reader.archive.exclude.topics': '' })).toEqual(names);
  });

  it('are required by the archiver', () => {
    expect(problem({ listeners: 'PLAINTEXT://:9092' }, asArchiver)).toMatch(/topics: is required/);
  });

  it('are kept for ever unless told otherwise, and 0 is not taken for that', () => {
    expect(load({}).config.archive).toMatchObject({ retentionMs: Infinity, retentionBytes: Infinity });
    expect(problem({ 'reader.archive.retention.ms': 0 })).toMatch(/-1 keeps everything/);
  });
});

describe("the archiver's login", () => {
  it('reads a JAAS entry over three lines, with = ; and a quote in the password', () => {
    const entry =
      'org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n   username=archiver \\\r\n   password="a=b;c\\\\"d";';
    expect(saslOf({ [MECHANISM]: 'scram-sha-512', [JAAS]: entry })).toEqual({
      mechanism: 'SCRAM-SHA-512',
      username: 'archiver',
      password: 'a=b;c"d',
    });
  });

  it('takes PLAIN from its module, and OAUTHBEARER from a token file', () => {
    expect(saslOf({ [JAAS]: "PlainLoginModule required username='a' password='//b';" })).toEqual({
      mechanism: 'PLAIN',
      username: 'a',
      password: '//b',
    });
    const tokenFile = write('token', 'abc');
    const url = pathToFileURL(tokenFile).href;
    expect(
      saslOf({ [MECHANISM]: 'OAUTHBEARER', 'reader.archive.sasl.oauthbearer.token.endpoint.url': url }),
    ).toEqual({ mechanism: 'OAUTHBEARER', tokenFile });
  });

  it.each([
    [{}, /jaas.config: is required/],
    [{ [MECHANISM]: 'GSSAPI' }, /cannot log in with Kerberos/],
    [{ [MECHANISM]: 'NTLM' }, /one of PLAIN/],
    [{ [MECHANISM]: 'OAUTHBEARER' }, /token.endpoint.url: is required/],
    [{ [JAAS]: 'ScramLoginModule required username=a password=hunter2;' }, /mechanism: is required/],
    [{ [JAAS]: 'com.sun.security.auth.module.Krb5LoginModule required;' }, /cannot log in with Kerberos/],
    [{ [JAAS]: 'com.example.OtherLoginModule required;' }, /not OtherLoginModule/],
    [{ [JAAS]: 'PlainLoginModule required password=hunter2;' }, /both username and password/],
    [{ [JAAS]: 'PlainLoginModule required username=a password="hunter2;' }, /never closed/],
    [{ [JAAS]: 'PlainLoginModule required username=a hunter2;' }, /one JAAS entry/],
    [{ [MECHANISM]: 'PLAIN', 'reader.archive.security.protocol': 'PLAINTEXT' }, /has no login/],
  ])('refuses %j without repeating a secret', (keys, cause) => {
    const found = problem({ ...base, ...keys }, asArchiver);
    expect(found).toMatch(cause);
    expect(found).not.toContain('hunter2');
  });

  it('is neither needed nor held by a reader', () => {
    const { archive } = load({ ...base, [JAAS]: '${env:UNSET}' }, { command: 'serve' }).config;
    expect(archive).not.toHaveProperty('broker');
    expect(load(base).warnings).toMatchObject([{ key: JAAS }]);
  });

  it('may use another listener than the reader', () => {
    const keys = {
      ...base,
      listeners: 'SASL_SSL://:9093,PLAINTEXT://:9092',
      'reader.archive.bootstrap.servers': 'kafka:9092',
    };
    expect(load(keys, asArchiver).config.archive.broker).toEqual({
      bootstrapServers: [{ host: 'kafka', port: 9092 }],
      protocol: 'PLAINTEXT',
      tls: null,
      sasl: null,
    });
  });
});

it('asks for no broker and no login of trim, which only changes the index', () => {
  for (const keys of [{}, base])
    expect(load(keys, { command: 'trim' }).config.archive.broker).toBeUndefined();
});
