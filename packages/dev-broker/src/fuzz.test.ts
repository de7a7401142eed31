import { once } from 'node:events';
import { ApiVersions, encodeRequest, withLengthPrefix } from '@hedgerow/protocol';
import { APIS, mutate, sample, seeded, unframed, versionsOf } from '../../protocol/src/testing/samples.js';
import { type Harness, startHarness } from './testing/harness.js';

let harness: Harness;

beforeAll(async () => {
  harness = await startHarness();
  await harness.client().create('real');
});
afterAll(() => harness.remove());

/** Points half the names at a partition that exists, so that handlers get past their first check. */
function plausible(value, random) {
  if (Array.isArray(value)) return value.map((element) => plausible(element, random));
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  const real = random(2) ? { name: 'real', topic: 'real', partition: 0, partitionIndex: 0, index: 0 } : {};
  const fixed = { ...real, maxWaitMs: 0, acks: 1 };
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, fixed[key] ?? plausible(field, random)]),
  );
}

it('answers random well-formed requests in every version that it advertises', async () => {
  const { ask } = harness.client();
  const random = seeded(1);
  for (const { apiKey, minVersion, maxVersion } of (await ask(ApiVersions, 0, {})).apiKeys) {
    const api = APIS.find(({ key }) => key === apiKey);
    for (let version = minVersion; version <= maxVersion; version++) {
      for (let i = 0; i < 4; i++) {
        await expect(
          ask(api, version, plausible(sample(api.request, version, random), random)),
        ).resolves.toBeDefined();
      }
    }
  }
});

it('outlives damaged requests', async () => {
  const random = seeded(2);
  for (const api of APIS) {
    for (const apiVersion of versionsOf(api)) {
      const body = plausible(sample(api.request, apiVersion, random), random);
      const frame = unframed(encodeRequest(api, { apiVersion, correlationId: 1, clientId: 'c' }, body));
      const socket = harness.socket().resume();
      socket.end(Buffer.concat(withLengthPrefix(mutate(frame, random))));
      await once(socket, 'close');
    }
  }
  expect((await harness.client().ask(ApiVersions, 0, {})).errorCode).toBe(0);
});
