import { ManualClock } from '@hedgerow/testkit/fakes';
import { budgetFor, heapGrowthFor, MemoryGovernor } from './memory-governor.js';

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

it.each([
  [242, 100, 2],
  [542, 100, 0.5],
  [642, 100, 0],
])('with %d MiB resident, a heap of %d MiB may grow by %d times its size', (resident, heap, growth) => {
  expect(heapGrowthFor(512 * MIB, resident * MIB, heap * MIB)).toBe(growth);
});

it('keeps its last figure while no descriptor is free to read the resident size with', async () => {
  const rss = jest.spyOn(process.memoryUsage, 'rss').mockReturnValue(667 * MIB);
  const clock = new ManualClock();
  const { budget } = new MemoryGovernor(512 * MIB, clock);
  rss.mockImplementation(() => {
    throw new Error('EMFILE: too many open files, uv_resident_set_memory');
  });
  await clock.advance(1000);
  expect(budget.limitBytes).toBe(384 * MIB);
  rss.mockReturnValue(100 * MIB);
  await clock.advance(100);
  expect(budget.limitBytes).toBe(512 * MIB);
  rss.mockRestore();
});
