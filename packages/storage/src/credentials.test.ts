import { createHash, generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { DefaultAzureCredential } from '@azure/identity';
import { silentLogger } from '@hedgerow/runtime';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { createCertificates, eventually, tempDir } from '@hedgerow/testkit/services';
import { type ScriptedServer, SECRET, settingsFor, startScriptedServer } from './testing/scripted-server.js';
import { never, open, readAll } from './testing/store-helpers.js';

// The real one tries the machine's metadata service and its command-line tools.
jest.mock('@azure/identity', () => ({ DefaultAzureCredential: jest.fn() }));

const scratch = tempDir('credentials');
const environment = { ...process.env };
const denied = (advice) => ({ kind: 'denied', message: expect.stringContaining(advice) });
const SHA256_OF_X = createHash('sha256').update('x').digest('hex');
const stores = [];
let server: ScriptedServer;

async function openStore(settings, options = {}) {
  const store = await open(settings, options);
  stores.push(store);
  return store;
}

async function headersOfRead(store, answering = server) {
  await readAll(store, 'a', 0, 1);
  return answering.requests.at(-1).headers;
}

async function startSecureServer() {
  const { key, cert } = (await createCertificates()).server;
  return startScriptedServer((listener) => createServer({ key, cert }, listener), 'https');
}

beforeEach(async () => {
  server = await startScriptedServer();
});
afterEach(async () => {
  process.env = { ...environment };
  for (const store of stores.splice(0)) store.close();
  await server.close();
});

describe('S3', () => {
  const path = join(scratch, 's3.properties');
  const keys = (id) =>
    `inkless.storage.aws.access.key.id=${id}\r\ninkless.storage.aws.secret.access.key=${SECRET}\r\n`;
  const fromFile = (file) => settingsFor.s3(server.url, { credentials: { kind: 'file', path: file } });

  it('follows its credentials file, and keeps the last good keys while the file is broken', async () => {
    const clock = new ManualClock();
    const logger = { ...silentLogger, warn: jest.fn() };
    writeFileSync(path, `\uFEFF${keys('first')}`);
    const store = await openStore(fromFile(path), { clock, logger });
    expect((await headersOfRead(store)).authorization).toContain('Credential=first/');

    writeFileSync(path, 'inkless.storage.aws.access.key.id=half-written');
    for (let reload = 0; reload < 2; reload++) {
      await clock.advance(1000);
      expect((await headersOfRead(store)).authorization).toContain('Credential=first/');
    }
    expect(logger.warn).toHaveBeenCalledTimes(1);

    writeFileSync(path, `${keys('second')}inkless.storage.aws.session.token=token `);
    await clock.advance(1000);
    expect(await headersOfRead(store)).toMatchObject({
      authorization: expect.stringContaining('Credential=second/'),
      'x-amz-security-token': 'token',
    });
  });

  it('does not open without its credentials file', async () => {
    await expect(open(fromFile(join(scratch, 'absent')))).rejects.toMatchObject(
      denied('aws.credentials.file'),
    );
  });

  it("falls back on the SDK's default chain", async () => {
    Object.assign(process.env, { AWS_ACCESS_KEY_ID: 'from-env', AWS_SECRET_ACCESS_KEY: SECRET });
    delete process.env.AWS_PROFILE;
    const store = await openStore(settingsFor.s3(server.url, { credentials: { kind: 'default' } }));
    expect((await headersOfRead(store)).authorization).toContain('Credential=from-env/');
  });

  it.each([
    [301, { 'x-amz-bucket-region': 'eu-west-1' }, '<Code>PermanentRedirect</Code>'],
    [400, {}, '<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>'],
  ])("names the bucket's real region after a %d", async (status, headers, xml) => {
    server.answer = (response) => response.writeHead(status, headers).end(`<Error>${xml}</Error>`);
    await expect(readAll(await openStore(settingsFor.s3(server.url)), 'a', 0, 1)).rejects.toMatchObject(
      denied('is in eu-west-1, not in region us-east-1; fix inkless.storage.s3.region'),
    );
    expect(server.requests).toHaveLength(1);
  });

  it("signs with the server's time once told that its own is wrong", async () => {
    const store = await openStore(settingsFor.s3(server.url));
    const { answer } = server;
    server.answer = (response) =>
      response
        .writeHead(403, { date: 'Mon, 01 Jan 2001 12:00:00 GMT' })
        .end('<Error><Code>RequestTimeTooSkewed</Code></Error>');
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject({ kind: 'transient' });
    server.answer = answer;
    expect((await headersOfRead(store))['x-amz-date']).toMatch(/^20010101/);
  });

  it('refuses an unknown certificate unless the check is off', async () => {
    const secure = await startSecureServer();
    const checking = await openStore(settingsFor.s3(secure.url));
    await expect(readAll(checking, 'a', 0, 1)).rejects.toMatchObject(denied('NODE_EXTRA_CA_CERTS'));
    const trusting = await openStore(settingsFor.s3(secure.url, { verifyCertificate: false }));
    expect(String(await readAll(trusting, 'a', 0, 1))).toBe('x');
    await secure.close();
  });

  it('keeps concurrent large reads apart over TLS', async () => {
    const secure = await startSecureServer();
    const bodies = [0, 1, 2, 3, 4, 5, 6, 7].map(() => randomBytes(2_000_000));
    secure.answer = (response, { url }) =>
      response.writeHead(200, { 'content-length': 2_000_000 }).end(bodies[url.match(/\d/)[0]]);
    const store = await openStore(settingsFor.s3(secure.url, { verifyCertificate: false }));
    const reads = await Promise.all(bodies.map((_, index) => readAll(store, String(index), 0, 2_000_000)));
    expect(Buffer.concat(reads).equals(Buffer.concat(bodies))).toBe(true);
    expect(secure.connections).toBe(4);
    await secure.close();
  });

  it('does not take a bare 200 for a stored object', async () => {
    server.answer = (response) => response.end();
    const store = await openStore(settingsFor.s3(server.url));
    await expect(store.write('a', [Buffer.from('x')], never)).rejects.toMatchObject(
      denied('s3.endpoint.url'),
    );
  });

  it('points at the settings when no request can be made from them', async () => {
    await expect(open(settingsFor.s3(server.url, { bucket: 'logs/prefix' }))).rejects.toMatchObject(
      denied('bucket, region and endpoint'),
    );
  });

  it('opens one session with an S3 Express bucket', async () => {
    const { answer } = server;
    const session =
      '<AccessKeyId>session</AccessKeyId><SecretAccessKey>s</SecretAccessKey>' +
      '<SessionToken>token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>';
    server.answer = (response, request) =>
      request.url.includes('?session')
        ? response.end(`<CreateSessionResult><Credentials>${session}</Credentials></CreateSessionResult>`)
        : answer(response, request);
    const store = await openStore(
      settingsFor.s3(server.url, { bucket: 'logs--use1-az4--x-s3', pathStyle: false }),
    );
    await headersOfRead(store);
    expect((await headersOfRead(store))['x-amz-s3session-token']).toBe('token');
    expect(server.requests).toHaveLength(3);
  });

  it("lets a configured number of connections override the caller's", async () => {
    server.answer = () => {};
    const store = await openStore(settingsFor.s3(server.url, { maxConnections: 6 }), { maxConnections: 2 });
    void Promise.allSettled(Array.from({ length: 8 }, () => readAll(store, 'a', 0, 1)));
    await eventually(() => server.requests.length === 6);
    expect(server.connections).toBe(6);
  });

  it.each([true, false])('sends a checksum with uploads only when asked to (%s)', async (verifyChecksums) => {
    server.answer = (response) => response.writeHead(200, { etag: '"1"' }).end();
    await (await openStore(settingsFor.s3(server.url, { verifyChecksums }))).write(
      'a',
      [Buffer.from('x')],
      never,
    );
    expect('x-amz-checksum-crc32' in server.requests[0].headers).toBe(verifyChecksums);
  });

  it.each([
    [true, true, 'UNSIGNED-PAYLOAD'],
    [true, false, SHA256_OF_X],
    [false, true, SHA256_OF_X],
  ])('with TLS %s and checksums %s, signs an upload as %s', async (tls, verifyChecksums, payload) => {
    const target = tls ? await startSecureServer() : await startScriptedServer();
    target.answer = (response) => response.writeHead(200, { etag: '"1"' }).end();
    const store = await openStore(settingsFor.s3(target.url, { verifyChecksums, verifyCertificate: false }));
    await store.write('a', [Buffer.from('x')], never);
    const { headers } = target.requests[0];
    expect(headers['x-amz-content-sha256']).toBe(payload);
    expect(headers.authorization.includes('x-amz-checksum-crc32')).toBe(verifyChecksums);
    await target.close();
  });

  it('sends no signature when anonymous', async () => {
    const store = await openStore(settingsFor.s3(server.url, { credentials: { kind: 'anonymous' } }));
    expect(await headersOfRead(store)).not.toHaveProperty('authorization');
  });
});

describe('GCS', () => {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const path = join(scratch, 'gcs.json');
  // Outside Google's own domain the SDK signs its tokens itself, so no token service is called.
  const json = JSON.stringify({
    type: 'service_account',
    client_email: 'reader@example.invalid',
    private_key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    universe_domain: 'example.invalid',
  });
  writeFileSync(path, `\uFEFF${json}\r\n`);

  it.each([{ kind: 'json', json }, { kind: 'file', path }, { kind: 'default' }])(
    'sends a token made from $kind credentials',
    async (credentials) => {
      const plain = join(scratch, 'default.json');
      writeFileSync(plain, json);
      if (credentials.kind === 'default') process.env.GOOGLE_APPLICATION_CREDENTIALS = plain;
      const { authorization } = await headersOfRead(
        await openStore(settingsFor.gcs(server.url, credentials)),
      );
      expect(JSON.parse(Buffer.from(authorization.split('.')[1], 'base64url')).iss).toBe(
        'reader@example.invalid',
      );
    },
  );

  it('takes a file that holds only an access token, and follows it when it is replaced', async () => {
    const [clock, file] = [new ManualClock(), join(scratch, 'token.json')];
    writeFileSync(file, '{"access_token": "first"}');
    const store = await openStore(settingsFor.gcs(server.url, { kind: 'file', path: file }), { clock });
    const authorizationAfter = async (text) => {
      writeFileSync(file, text);
      await clock.advance(1000);
      return (await headersOfRead(store)).authorization;
    };
    expect(await authorizationAfter('{"access_tok')).toBe('Bearer first');
    expect(await authorizationAfter('{"access_token": "second"}')).toBe('Bearer second');
    expect(await authorizationAfter(json)).toMatch(/^Bearer ey/);
  });

  it('refuses a token that would add a header', async () => {
    const json = JSON.stringify({ access_token: 'a\r\nx-other: b' });
    const store = await openStore(settingsFor.gcs(server.url, { kind: 'json', json }));
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject(denied('check the credentials'));
    expect(server.requests).toEqual([]);
  });

  it('sends no token when anonymous', async () => {
    expect(await headersOfRead(await openStore(settingsFor.gcs(server.url)))).not.toHaveProperty(
      'authorization',
    );
  });

  it.each([`{"private_key": ${SECRET}`, 'null'])(
    'refuses the key file %s without quoting it',
    async (text) => {
      const broken = join(scratch, 'broken.json');
      writeFileSync(broken, text);
      const error = await open(settingsFor.gcs(server.url, { kind: 'file', path: broken })).catch(
        (caught) => caught,
      );
      expect(error).toMatchObject(denied('inkless.storage.gcs.credentials.path'));
      expect(error.message).not.toContain(SECRET.slice(0, 5));
    },
  );

  it('does not go on anonymously when its credentials fail', async () => {
    process.env.GOOGLE_APPLICATION_CREDENTIALS = join(scratch, 'absent');
    const store = await openStore(settingsFor.gcs(server.url, { kind: 'default' }));
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject(denied('gcs.credentials.default'));
    expect(server.requests).toEqual([]);
  });
});

describe('Azure', () => {
  const withIdentity = (url, getToken) => {
    DefaultAzureCredential.mockImplementation(() => ({ getToken }));
    return openStore(settingsFor.azure(url, { kind: 'default' }), { clock: new ManualClock() });
  };

  it('names the default identity when it gives no token', async () => {
    const store = await withIdentity(server.url.replace('http', 'https'), () =>
      Promise.reject(new Error(SECRET)),
    );
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject(denied('default Azure identity'));
    expect(server.connections).toBe(0);
  });

  it('stops waiting for a token on abort', async () => {
    const getToken = jest.fn(() => new Promise(() => {}));
    const controller = new AbortController();
    const store = await withIdentity(server.url.replace('http', 'https'), getToken);
    const read = readAll(store, 'a', 0, 1, controller.signal);
    await eventually(() => getToken.mock.calls.length === 1);
    controller.abort('deadline');
    await expect(read).rejects.toBe('deadline');
  });

  it('refuses a malformed connection string without quoting it', async () => {
    const settings = settingsFor.azure(server.url, { kind: 'connection-string', connectionString: SECRET });
    const error = await open(settings).catch((caught) => caught);
    expect(error).toMatchObject(denied('inkless.storage.azure.connection.string'));
    expect(error.message).not.toContain(SECRET);
  });

  it('refuses a key that would name something outside the container', async () => {
    const store = await openStore(settingsFor.azure(server.url));
    await expect(store.delete('../other/a', never)).rejects.toMatchObject({ kind: 'denied' });
    expect(server.requests).toEqual([]);
  });
});
