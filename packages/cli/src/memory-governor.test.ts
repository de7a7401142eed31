import { ManualClock } from '@hedgerow/testkit/fakes';
import { budgetFor, heapRoomFor, MemoryGovernor } from './memory-governor.js';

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
  [142, 0, 250],
  [400, 0, 36],
  [400, 256, 121],
  [642, 512, 0],
])(
  'with %d MiB resident and %d MiB of the budget used, the heap may grow by %d MiB',
  (resident, used, room) => {
    expect(heapRoomFor(512 * MIB, resident * MIB, used * MIB)).toBe(room * MIB);
  },
);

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
