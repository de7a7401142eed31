import { describeWith, type Minio, startSeaweed } from '@hedgerow/testkit/services';
import { settingsFor } from '../packages/storage/src/testing/scripted-server.js';
import { storeContract } from '../packages/storage/src/testing/store-contract.js';
import { never, open } from '../packages/storage/src/testing/store-helpers.js';

describeWith(['seaweed'], 'the S3 store on SeaweedFS, as in the Compose stack', () => {
  let seaweed: Minio;
  const settings = (changes = {}) =>
    settingsFor.s3(seaweed.endpoint, {
      bucket: seaweed.bucket,
      credentials: { kind: 'static', ...seaweed.credentials, ...changes },
    });
  beforeAll(async () => {
    seaweed = await startSeaweed();
  });
  afterAll(() => seaweed?.stop());

  storeContract(settings);

  it('refuses a wrong secret', async () => {
    const store = await open(settings({ secretAccessKey: 'wrong' }));
    await expect(store.probe(never).finally(() => store.close())).rejects.toMatchObject({ kind: 'denied' });
  });
});
