import { PROFILES } from '@hedgerow/testkit/slow-store';
import { summarize } from './measurement.js';
import { times } from './stats.js';
import { tune } from './sweep.js';

const workload = { profile: PROFILES.stalls, readBytes: 2 ** 20, getsPerFetch: 1 };
const ladder = times(11, (rung) => ({ firstByteMs: 80 + rung, totalMs: 100 + rung }));

/** Tunes on a workload where exactly the rungs before `firstWithinLimit` hedge too much. */
async function tuned(firstWithinLimit) {
  let label = '';
  const rig = {
    seed: 1,
    size: (full) => full,
    progress: (step) => (label = step),
    useProfile: async () => {},
    record: summarize,
  };
  const run = async () => {
    const rung = ladder.findIndex((each) => label.endsWith(nameOf(each)));
    return { gets: rung < firstWithinLimit ? 106 : 104, latenciesMs: Array(100).fill(1) };
  };
  return (await tune(rig, [], workload, ladder, run)).measured;
}

const inMs = (ms) => (ms ? `${ms} ms` : 'off');
const nameOf = ({ firstByteMs, totalMs }) => `first byte ${inMs(firstByteMs)}, total ${inMs(totalMs)}`;

it.each([0, 5])('chooses the best rung that keeps within the limit, when that is rung %i', async (rung) => {
  expect(await tuned(rung)).toBe(`${nameOf(ladder[rung])} (4% extra GETs in the sweep)`);
});

it('says so when no rung keeps within the limit', async () => {
  expect(await tuned(Infinity)).toContain('no pair kept within the limit');
});
