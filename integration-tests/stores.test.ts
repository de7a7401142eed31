import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createServer } from 'node:tls';
import { ContainerClient, ContainerSASPermissions } from '@azure/storage-blob';
import {
  type Azurite,
  createCertificates,
  describeWith,
  type Minio,
  type ObjectStoreService,
  startAzurite,
  startFakeGcs,
  startMinio,
} from '@hedgerow/testkit/services';
import { settingsFor } from '../packages/storage/src/testing/scripted-server.js';
import { storeContract } from '../packages/storage/src/testing/store-contract.js';
import { never, open, readAll } from '../packages/storage/src/testing/store-helpers.js';

async function using(settings, work) {
  const store = await open(settings);
  await work(store).finally(() => store.close());
}

function expectAllDenied(settings, advice) {
  const denied = { kind: 'denied', message: expect.stringContaining(advice) };
  return using(settings, async (store) => {
    await expect(readAll(store, 'a', 0, 1)).rejects.toMatchObject(denied);
    await expect(store.write('a', [Buffer.from('x')], never)).rejects.toMatchObject(denied);
    await expect(store.delete('a', never)).rejects.toMatchObject(denied);
    await expect(store.probe(never)).rejects.toMatchObject(denied);
  });
}

function expectRoundTrip(settings) {
  const data = randomBytes(5000);
  return using(settings, async (store) => {
    await store.write('round-trip', [data], never);
    expect(await readAll(store, 'round-trip', 100, 4000)).toEqual(data.subarray(100, 4000));
  });
}

describeWith(['minio'], 'the S3 store on MinIO', () => {
  let minio: Minio;
  const settings = (changes = {}) =>
    settingsFor.s3(minio.endpoint, {
      bucket: minio.bucket,
      credentials: { kind: 'static', ...minio.credentials },
      ...changes,
    });
  beforeAll(async () => {
    minio = await startMinio();
  });
  afterAll(() => minio?.stop());

  storeContract(settings);

  it('names the key to fix when the bucket does not exist', () =>
    expectAllDenied(settings({ bucket: 'absent' }), 'inkless.storage.s3.bucket.name'));

  it.each(['accessKeyId', 'secretAccessKey'])('names the keys to fix when the %s is wrong', (field) => {
    const credentials = { kind: 'static', ...minio.credentials, [field]: 'wrong' };
    return expectAllDenied(settings({ credentials }), 'inkless.storage.aws.secret.access.key');
  });

  it('works with checksums on', () => expectRoundTrip(settings({ verifyChecksums: true })));

  it('has an unsigned upload over TLS accepted, and refused if it was damaged beyond the TLS', async () => {
    const { key, cert } = (await createCertificates()).server;
    const { hostname, port } = new URL(minio.endpoint);
    const proxy = createServer({ key, cert }, (client) => {
      const upstream = connect(port, hostname).on('error', () => client.destroy());
      client.on('data', (bytes) =>
        upstream.write(bytes.toString('latin1').replace('fragile', 'damaged'), 'latin1'),
      );
      client.on('error', () => {}).on('close', () => upstream.destroy());
      upstream.pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const endpoint = `https://127.0.0.1:${proxy.address().port}`;
    const secure = settings({ endpoint, verifyCertificate: false, verifyChecksums: true });
    try {
      await expectRoundTrip(secure);
      await using(secure, async (store) => {
        await expect(store.write('hurt', [Buffer.from('fragile')], never)).rejects.toMatchObject({
          kind: 'transient',
        });
        await expect(readAll(store, 'hurt', 0, 1)).rejects.toMatchObject({ kind: 'missing' });
      });
    } finally {
      proxy.close();
    }
  });
});

describeWith(['fake-gcs'], 'the GCS store on fake-gcs-server', () => {
  let gcs: ObjectStoreService;
  const settings = () => ({ ...settingsFor.gcs(gcs.endpoint), bucket: gcs.bucket });
  beforeAll(async () => {
    gcs = await startFakeGcs();
  });
  afterAll(() => gcs?.stop());

  storeContract(settings);

  it('names the key to fix when the bucket does not exist', () =>
    expectAllDenied({ ...settings(), bucket: 'absent' }, 'inkless.storage.gcs.bucket.name'));
});

describeWith(['azurite'], 'the Azure store on Azurite', () => {
  let azurite: Azurite;
  const settings = (
    credentials = { kind: 'connection-string', connectionString: azurite.connectionString },
  ) => ({
    kind: 'azure',
    container: azurite.bucket,
    credentials: { endpoint: `${azurite.endpoint}/${azurite.accountName}/`, ...credentials },
  });
  const withKey = (accountKey) => settings({ kind: 'key', accountName: azurite.accountName, accountKey });
  async function sasToken(expiresInMs) {
    const url = await new ContainerClient(azurite.connectionString, azurite.bucket).generateSasUrl({
      permissions: ContainerSASPermissions.parse('rwdl'),
      expiresOn: new Date(Date.now() + expiresInMs),
    });
    return new URL(url).search.slice(1);
  }
  beforeAll(async () => {
    azurite = await startAzurite();
  });
  afterAll(() => azurite?.stop());

  storeContract(settings);

  it('names the key to fix when the container does not exist', () =>
    expectAllDenied({ ...settings(), container: 'absent' }, 'inkless.storage.azure.container.name'));

  it('accepts an account key, and names it when it is wrong', async () => {
    await expectRoundTrip(withKey(azurite.accountKey));
    await expectAllDenied(withKey(btoa('wrong')), 'inkless.storage.azure.account.key');
  });

  it('accepts a SAS token, and names it when it has expired', async () => {
    await expectRoundTrip(settings({ kind: 'sas', sasToken: await sasToken(600_000) }));
    const expired = settings({ kind: 'sas', sasToken: await sasToken(-600_000) });
    await expectAllDenied(expired, 'inkless.storage.azure.sas.token');
  });

  it('accepts a SAS token in a connection string, and keeps it out of the identity', async () => {
    const endpoint = `${azurite.endpoint}/${azurite.accountName}`;
    const connectionString = `BlobEndpoint=${endpoint};SharedAccessSignature=${await sasToken(600_000)}`;
    const sas = settings({ kind: 'connection-string', connectionString });
    await expectRoundTrip(sas);
    await using(sas, async (store) => expect(store.identity).toBe(`azure:${endpoint}/${azurite.bucket}`));
  });
});
