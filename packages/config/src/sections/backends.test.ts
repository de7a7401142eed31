import { parseProperties } from '../index.js';
import { load, POSTGRES, problem, refusal, S3, write } from '../testing/load.js';

const under = (prefix, keys) =>
  Object.fromEntries(Object.entries(keys).map(([key, value]) => [prefix + key, value]));
const OURS = under('reader.index.', { 'connection.string': 'jdbc:postgresql://db/ours', username: 'me' });

describe('the index', () => {
  it('is ours under reader.index, with a replica that inherits nothing', () => {
    const replica = under('reader.index.read.', {
      'connection.string': 'jdbc:postgresql://replica/ours',
      username: 'ro',
    });
    const { index } = load({
      ...OURS,
      ...replica,
      'reader.index.password': 'x',
      'reader.index.max.connections': 3,
    }).config;
    expect(index).toMatchObject({ owner: 'hedgerow', primary: { password: 'x', maxConnections: 3 } });
    expect(index.replica).toEqual({
      jdbcUrl: 'jdbc:postgresql://replica/ours',
      username: 'ro',
      maxConnections: 10,
      poolTimeoutMs: 5000,
      socketTimeoutMs: 5000,
      connectTimeoutMs: 5000,
    });
    expect(refusal({ ...OURS, 'reader.index.read.max.connections': 3 }).problems).toHaveLength(2);
  });

  it.each([
    [
      { 'inkless.control.plane.class': 'io.aiven.inkless.control_plane.InMemoryControlPlane' },
      /broker's memory/,
    ],
    [{ 'inkless.control.plane.class': 'com.example.Plane' }, /com.example.Plane is a class that only a JVM/],
    [{ 'diskless.storage.system.enable': true }, /class: is required/],
    [{ 'inkless.control.plane.username': 'me' }, /connection.string: is required/],
    [{ ...POSTGRES, 'inkless.control.plane.connection.string': 'postgres://db' }, /jdbc:postgresql:/],
    [{ ...POSTGRES, ...OURS }, /second index/],
  ])('never falls back to SQLite for %j', (keys, cause) => {
    expect(problem({ ...S3, ...keys })).toMatch(cause);
  });

  it.each(['dev', 'archive', 'trim'])("keeps %s away from Inkless's database", (command) => {
    const keys = {
      ...S3,
      ...POSTGRES,
      'reader.bootstrap.servers': 'kafka:9092',
      'reader.archive.topics': 'a',
    };
    expect(problem(keys, { command })).toMatch(/never writes to Inkless's/);
  });

  it("needs an object store beside Inkless's", () => {
    expect(problem(POSTGRES)).toMatch(/backend.class: is required/);
    const inMemory = {
      'inkless.storage.backend.class': 'io.aiven.inkless.storage_backend.in_memory.InMemoryStorage',
    };
    expect(problem({ ...POSTGRES, ...S3, ...inMemory })).toMatch(/broker's memory/);
  });
});

describe('the store', () => {
  const aws = (keys) => ({ ...S3, ...under('inkless.storage.aws.', keys) });
  const gcs = (keys) => under('inkless.storage.gcs.', { 'bucket.name': 'b', ...keys });
  const azure = (keys) => under('inkless.storage.azure.', { 'container.name': 'c', ...keys });
  const pair = { 'access.key.id': 'id', 'secret.access.key': 'key' };
  const file = write('credentials', under('inkless.storage.aws.', pair));
  const endpoint = 'https://acme.blob.core.windows.net';

  it.each([
    [aws({}), { kind: 'default' }],
    [
      aws({
        'credentials.provider.class': 'software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider',
      }),
      { kind: 'default' },
    ],
    [
      aws({ ...pair, 'session.token': 't' }),
      { kind: 'static', accessKeyId: 'id', secretAccessKey: 'key', sessionToken: 't' },
    ],
    [
      aws({
        'credentials.provider.class':
          'software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider',
      }),
      { kind: 'provider', provider: 'environment' },
    ],
    [
      aws({
        'credentials.provider.class': 'software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider',
      }),
      { kind: 'anonymous' },
    ],
    [aws({ 'credentials.file': file }), { kind: 'file', path: file }],
    [gcs({ 'credentials.default': true }), { kind: 'default' }],
    [gcs({ 'credentials.default': false }), { kind: 'anonymous' }],
    [gcs({ 'credentials.json': '{"a":"b\\\\n"}' }), { kind: 'json', json: '{"a":"b\\n"}' }],
    [gcs({ 'credentials.path': file }), { kind: 'file', path: file }],
    [azure({ 'connection.string': 'A=b;C=d' }), { kind: 'connection-string', connectionString: 'A=b;C=d' }],
    [
      azure({ 'account.name': 'acme', 'account.key': 'k', 'sas.token': 's' }),
      { kind: 'key', endpoint, accountName: 'acme', accountKey: 'k' },
    ],
    [
      azure({ 'endpoint.url': endpoint, 'sas.token': '?sig=s' }),
      { kind: 'sas', endpoint, sasToken: 'sig=s' },
    ],
    [azure({ 'account.name': 'acme' }), { kind: 'default', endpoint }],
  ])('reads credentials form %#', (keys, credentials) => {
    expect(load(keys).config.storage.credentials).toEqual(credentials);
  });

  it.each([
    ['https://minio:9000', {}, true],
    ['http://minio:9000', {}, false],
    ['https://minio:9000', { 'checksum.check.enabled': false }, false],
  ])('at %s with %j, sends checksums with uploads: %s', (url, keys, verifyChecksums) => {
    const { storage } = load({ ...aws(keys), 'inkless.storage.s3.endpoint.url': url }).config;
    expect(storage).toMatchObject({ verifyChecksums });
  });

  it.each([
    [{ 'inkless.storage.s3.bucket.name': 'b' }, /region: is required/],
    [{ ...S3, 'inkless.storage.s3.endpoint.url': 'minio:9000' }, /starts with http/],
    [{ ...S3, 'inkless.object.key.prefix': 'logs/' }, /no \/ at either end/],
    [{ ...S3, ...gcs({}) }, /choose among s3, gcs/],
    [aws({ 'access.key.id': 'id' }), /secret.access.key: is required/],
    [aws({ ...pair, 'credentials.file': file }), /keep one form/],
    [aws({ 'credentials.file': `${file}.missing` }), /no such file/],
    [
      aws({ 'credentials.provider.class': 'com.example.Keys' }),
      /com.example.Keys is a class that only a JVM/,
    ],
    [aws({ 'http.max.connections': 49 }), /from 50/],
    [gcs({}), /credentials.default: is required/],
    [gcs({ 'credentials.json': '{}', 'credentials.default': true }), /keep one form/],
    [gcs({ 'credentials.json': '{"private_key":hunter2}' }), /^(?!.*hunter2).*not valid JSON/],
    [gcs({ 'credentials.path': '{"private_key":"hunter2"}' }), /^(?!.*hunter2).*not its contents/],
    [azure({ 'connection.string': 'A=b', 'account.name': 'acme' }), /keep one form/],
    [azure({ 'sas.token': 's' }), /account.name: is required/],
  ])('refuses mistake %# with its cause', (keys, cause) => {
    expect(problem(keys)).toMatch(cause);
  });

  it('parses a credentials file as Windows saves it', () => {
    const bytes = Buffer.from('\ufeffid=a \r\nkey=old\r\nkey=a/b=\r\n');
    expect(Object.fromEntries(parseProperties(bytes))).toEqual({ id: 'a', key: 'a/b=' });
  });
});
