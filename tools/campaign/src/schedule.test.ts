import type { Rig } from './rig.js';
import { FAULTS, planFaults } from './schedule.js';

const rigWith = (...parts: (keyof Rig)[]) => Object.fromEntries(parts.map((part) => [part, {}])) as Rig;
const everything = rigWith('store', 'postgres', 'redis', 'archive', 'disk');

it('gives the same schedule for the same seed, and another for another', () => {
  expect(planFaults(7, everything, { durationMs: 6000 })).toEqual(
    planFaults(7, everything, { durationMs: 6000 }),
  );
  expect(planFaults(8, everything, { durationMs: 6000 })).not.toEqual(
    planFaults(7, everything, { durationMs: 6000 }),
  );
});

it('plans only what the set-up has the parts for', () => {
  const steps = planFaults(1, rigWith('disk'), { durationMs: 60_000 }).flat();
  expect(new Set(steps.map(({ fault }) => fault.needs))).toEqual(new Set([undefined, 'disk']));
});

it("uses every fault in a long run, but a soak spares Hedgerow's processes", () => {
  const used = (soak) =>
    new Set(
      planFaults(1, everything, { durationMs: 1_200_000, soak }).flatMap((lane) =>
        lane.map(({ fault }) => fault),
      ),
    );
  expect(used(false)).toEqual(new Set(FAULTS));
  expect(used(true)).toEqual(new Set(FAULTS.filter(({ hidesLeaks }) => !hidesLeaks)));
});
