// The SDKs' own ways to get credentials, run from the bundle, with scripted servers for the token services.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Child, createCertificates, repoRoot, tempDir } from '@hedgerow/testkit/services';
import {
  type ScriptedServer,
  settingsFor,
  startScriptedServer,
} from '../packages/storage/src/testing/scripted-server.js';

/** Reads twice. SIGUSR2 makes every deadline pass. */
const READER = `
  import { Socket } from 'node:net';
  import { openStore, silentLogger, systemClock } from '${pathToFileURL(join(repoRoot, 'dist/library.js'))}';
  const { connect } = Socket.prototype;
  Socket.prototype.connect = function (...args) {
    if (args.flat()[0].host !== '127.0.0.1') throw new Error('Only loopback may be reached');
    return connect.apply(this, args);
  };
  const after = (_delayMs, callback) => {
    process.once('SIGUSR2', callback);
    return () => process.off('SIGUSR2', callback);
  };
  const options = { clock: { ...systemClock, after }, logger: silentLogger, maxConnections: 1 };
  const store = await openStore(JSON.parse(process.env.SETTINGS), options);
  const read = () => store.read('a', { start: 0, end: 1 }, new AbortController().signal, () => {});
  for (const _ of [1, 2]) console.log(await read().then(() => 'read', (error) => error.kind));
  process.exit();`;

const home = tempDir('home');
const EXPIRY = '2999-01-01T00:00:00Z';
const KEYS = { AccessKeyId: 'given', SecretAccessKey: 'secret', Token: 'token', Expiration: EXPIRY };
let caFile: string;
let store: ScriptedServer;
let tokens: ScriptedServer;

function fileWith(name, text) {
  writeFileSync(join(home, name), text);
  return join(home, name);
}

function startReader(settings, variables) {
  const clouds = Object.keys(process.env).filter((name) => /^(AWS|AZURE|GOOGLE|GCE|CLOUDSDK)_/.test(name));
  const env = {
    ...Object.fromEntries(clouds.map((name) => [name, undefined])),
    AWS_EC2_METADATA_DISABLED: 'true',
    HOME: home,
    NODE_EXTRA_CA_CERTS: caFile,
    SETTINGS: JSON.stringify(settings),
    ...variables,
  };
  return new Child({ program: process.execPath, args: ['--input-type=module', '--eval', READER], env });
}

const authorizations = () => store.requests.map(({ headers }) => headers.authorization);
const answerJson = (body, headers) => (response) =>
  response.writeHead(200, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));

beforeAll(async () => {
  const certificates = await createCertificates();
  const { key, cert } = certificates.server;
  caFile = certificates.caFile;
  store = await startScriptedServer((listener) => createServer({ key, cert }, listener), 'https');
  tokens = await startScriptedServer();
});
beforeEach(() => {
  store.requests.length = 0;
  tokens.requests.length = 0;
});
afterAll(() => Promise.all([store.close(), tokens.close()]));

const AWS_SOURCES = {
  environment: () => ({ AWS_ACCESS_KEY_ID: 'given', AWS_SECRET_ACCESS_KEY: 'secret' }),
  profile: () => ({
    AWS_SHARED_CREDENTIALS_FILE: fileWith(
      'keys',
      '[default]\naws_access_key_id=given\naws_secret_access_key=s',
    ),
  }),
  process: () => {
    const output = fileWith('output', JSON.stringify({ Version: 1, ...KEYS }));
    return { AWS_CONFIG_FILE: fileWith('config', `[default]\ncredential_process=cat ${output}`) };
  },
  'web-identity': () => {
    const fields = Object.entries({ ...KEYS, SessionToken: 'token' }).map(
      ([tag, text]) => `<${tag}>${text}</${tag}>`,
    );
    const result = `<AssumeRoleWithWebIdentityResult><Credentials>${fields.join('')}</Credentials></AssumeRoleWithWebIdentityResult>`;
    tokens.answer = (response) =>
      response.end(`<AssumeRoleWithWebIdentityResponse>${result}</AssumeRoleWithWebIdentityResponse>`);
    return {
      AWS_ENDPOINT_URL_STS: tokens.url,
      AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/reader',
      AWS_WEB_IDENTITY_TOKEN_FILE: fileWith('token', 'jwt'),
    };
  },
  container: () => {
    tokens.answer = answerJson(KEYS);
    return { AWS_CONTAINER_CREDENTIALS_FULL_URI: tokens.url };
  },
  instance: () => {
    tokens.answer = (response, { url }) =>
      response.end(url.endsWith('/role') ? JSON.stringify(KEYS) : 'role');
    return { AWS_EC2_METADATA_SERVICE_ENDPOINT: tokens.url };
  },
};

it.each([...Object.keys(AWS_SOURCES).map((provider) => [provider, 'provider']), ['web-identity', 'default']])(
  'signs for S3 with the keys of the %s source, as the %s finds them',
  async (provider, kind) => {
    const settings = settingsFor.s3(store.url, { credentials: { kind, provider } });
    const reader = startReader(settings, AWS_SOURCES[provider]());
    expect(await reader.wait(30_000)).toMatchObject({ stdout: 'read\nread\n', stderr: '' });
    expect(authorizations()).toEqual(Array(2).fill(expect.stringContaining('Credential=given/')));
  },
);

it('takes keys from no other source than the provider that is named', async () => {
  const settings = settingsFor.s3(store.url, { credentials: { kind: 'provider', provider: 'environment' } });
  const reader = startReader(settings, AWS_SOURCES.profile());
  expect(await reader.wait(30_000)).toMatchObject({ stdout: 'denied\ndenied\n' });
  expect(store.requests).toEqual([]);
});

it("asks Google's metadata server again when it has left a request unanswered", async () => {
  // On Cloud Run, as on all of Google's machines, the library sets no timeout.
  const variables = { K_SERVICE: 'reader', GCE_METADATA_HOST: new URL(tokens.url).host };
  const reader = startReader(settingsFor.gcs(store.url, { kind: 'default' }), variables);
  tokens.answer = () => {
    tokens.answer = answerJson({ access_token: 'given', expires_in: 3600 }, { 'metadata-flavor': 'Google' });
    reader.signal('SIGUSR2');
  };
  expect(await reader.wait(30_000)).toMatchObject({ stdout: 'transient\nread\n', stderr: '' });
  expect(authorizations()).toEqual(['Bearer given']);
});

it("reads Azure with a managed identity's token, which it gets once", async () => {
  tokens.answer = answerJson({ access_token: 'given', expires_on: Math.floor(Date.now() / 1000) + 3600 });
  const reader = startReader(settingsFor.azure(store.url, { kind: 'default' }), {
    AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential',
    IDENTITY_ENDPOINT: tokens.url,
    IDENTITY_HEADER: 'header',
  });
  expect(await reader.wait(30_000)).toMatchObject({ stdout: 'read\nread\n', stderr: '' });
  expect(authorizations()).toEqual(['Bearer given', 'Bearer given']);
  expect(tokens.requests).toHaveLength(1);
});
