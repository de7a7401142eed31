import { budgetFor } from './memory-governor.js';

const MIB = 1024 * 1024;

it.each([
  [100, 512],
  [642, 512],
  [667, 384],
  [692, 256],
  [5000, 256],
])('with %d MiB resident, a limit of 512 MiB gives a budget of %d MiB', (resident, budget) => {
  expect(budgetFor(512 * MIB, resident * MIB)).toBe(budget * MIB);
});
