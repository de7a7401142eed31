import type { Rig } from './rig.js';
import { FAULTS, planFaults } from './schedule.js';

const rigWith = (...parts: (keyof Rig)[]) => Object.fromEntries(parts.map((part) => [part, {}])) as Rig;
const everything = rigWith('store', 'postgres', 'redis', 'archive', 'disk');

it('gives the same schedule for the same seed, and another for another', () => {
  expect(planFaults(7, 6000, everything)).toEqual(planFaults(7, 6000, everything));
  expect(planFaults(8, 6000, everything)).not.toEqual(planFaults(7, 6000, everything));
});

it('plans only what the set-up has the parts for', () => {
  const steps = planFaults(1, 60_000, rigWith('disk')).flat();
  expect(new Set(steps.map(({ fault }) => fault.needs))).toEqual(new Set([undefined, 'disk']));
});

it('uses every fault in a long run, and lets leaks build up after the first quarter', () => {
  const steps = planFaults(1, 1_200_000, everything).flat();
  expect(new Set(steps.map(({ fault }) => fault))).toEqual(new Set(FAULTS));
  expect(steps.filter(({ fault, plannedMs }) => fault.hidesLeaks && plannedMs > 300_000)).toEqual([]);
});
