import { DefaultAzureCredential } from '@azure/identity';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { defaultIdentity } from './azure-identity.js';
import { CREDENTIALS_TIMEOUT_MS } from './refusals.js';

// The real one tries the machine's metadata service and its command-line tools.
jest.mock('@azure/identity', () => ({ DefaultAzureCredential: jest.fn() }));

function rig() {
  const [clock, getToken] = [new ManualClock(), jest.fn().mockRejectedValue(new Error('No token'))];
  DefaultAzureCredential.mockImplementation(() => ({ getToken }));
  const identity = defaultIdentity(clock);
  return { clock, getToken, ask: () => identity.getToken('scope') };
}

it('fails a renewal only while the SDK would catch that, and recovers after the expiry', async () => {
  const { clock, getToken, ask } = rig();
  await expect(ask()).rejects.toThrow('No token');
  getToken.mockResolvedValueOnce({ token: 'first', expiresOnTimestamp: clock.epochMs() + 1000 });
  await ask();
  await expect(ask()).rejects.toThrow('No token');
  await clock.advance(1000);
  expect((await ask()).token).toBe('first');
  getToken.mockResolvedValueOnce({ token: 'second', expiresOnTimestamp: clock.epochMs() + 1000 });
  expect((await ask()).token).toBe('second');
});

it('gives up on a token service that never answers', async () => {
  const { clock, getToken, ask } = rig();
  getToken.mockReturnValueOnce(new Promise(() => {}));
  await Promise.all([expect(ask()).rejects.toThrow('did not finish'), clock.advance(CREDENTIALS_TIMEOUT_MS)]);
});
