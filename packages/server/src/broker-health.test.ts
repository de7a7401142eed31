import { ManualClock } from '@hedgerow/testkit/fakes';
import { BrokerHealth } from './broker-health.js';

const [STALLED, DOWN, WELL] = ['stalled', 'down', 'well'].map((host) => ({ host, port: 9092 }));

function rig() {
  const [clock, probed] = [new ManualClock(), []];
  const probe = async ({ host }) => {
    probed.push(host);
    if (host === 'stalled') await new Promise((resolve) => clock.after(5000, resolve));
    if (host !== 'well') throw new Error(`${host} failed`);
  };
  return { clock, probed, health: new BrokerHealth(probe, clock) };
}

it('waits a quarter of a second for a stalled broker once, and then tries it last', async () => {
  const { health, clock, probed } = rig();
  const first = health.answering([STALLED, WELL]);
  await clock.advance(250);
  expect(await first).toBe(WELL);
  expect(await health.answering([STALLED, WELL])).toBe(WELL);
  await clock.advance(6000);
  expect(await health.answering([STALLED, WELL])).toBe(WELL);
  expect(probed).toEqual(['stalled', 'well', 'well']);
});

it('shares one probe among a crowd, and waits for no broker that refuses', async () => {
  const { health, clock, probed } = rig();
  const crowd = await Promise.all(Array.from({ length: 100 }, () => health.answering([DOWN, WELL])));
  expect([new Set(crowd), probed, clock.pendingTimers]).toEqual([new Set([WELL]), ['down', 'well'], 0]);
});

it('gives every cause when none answers', async () => {
  const { health, clock } = rig();
  const outcome = health.answering([STALLED, DOWN]).catch(String);
  await clock.advance(5000);
  expect(await outcome).toBe('Error: down failed; stalled failed');
});
