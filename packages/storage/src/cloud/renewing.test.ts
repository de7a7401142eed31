import { ManualClock } from '@hedgerow/testkit/fakes';
import { CREDENTIALS_TIMEOUT_MS, renewing } from './renewing.js';

function rig() {
  const clock = new ManualClock();
  const obtain = jest.fn().mockRejectedValue(new Error('No token'));
  const give = (value) =>
    obtain.mockImplementationOnce(async () => ({
      value,
      renewAtMs: clock.epochMs() + 60_000,
      expiresAtMs: clock.epochMs() + 120_000,
    }));
  return { clock, obtain, give, current: renewing(clock, obtain, (error) => error) };
}

it('asks once for all who wait, and renews before the expiry with nobody waiting', async () => {
  const { clock, obtain, give, current } = rig();
  give('first');
  expect(await Promise.all([current(), current()])).toEqual(['first', 'first']);
  give('second');
  await clock.advance(60_000);
  expect(await current()).toBe('first');
  await clock.advance(0);
  expect(await current()).toBe('second');
  expect(obtain).toHaveBeenCalledTimes(2);
});

it('keeps valid credentials while renewals fail, reports the failure at their expiry, and recovers', async () => {
  const { clock, obtain, give, current } = rig();
  give('first');
  await current();
  await clock.advance(60_000);
  for (let read = 0; read < 10; read++) {
    expect(await current()).toBe('first');
    await clock.advance(100);
  }
  expect(obtain).toHaveBeenCalledTimes(2);
  await clock.advance(59_000);
  await expect(current()).rejects.toThrow('No token');
  give('second');
  expect(await current()).toBe('second');
});

it('gives up on a token service that never answers, and asks again', async () => {
  const { clock, obtain, give, current } = rig();
  obtain.mockReturnValueOnce(new Promise(() => {}));
  await Promise.all([
    expect(current()).rejects.toThrow('did not finish'),
    clock.advance(CREDENTIALS_TIMEOUT_MS),
  ]);
  give('late');
  expect(await current()).toBe('late');
});
