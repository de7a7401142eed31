import { RewindGuard } from './rewind-guard.js';

const CURRENT = { is: 'current' };
const BEHIND = { is: 'behind', reason: 'behind' };
const UNKNOWN = { is: 'unknown', reason: 'no answer' };

function guardWith(first) {
  const store = jest.fn().mockResolvedValue(first);
  const guard = new RewindGuard(store);
  const at = (position, primary?) => guard.admit(async () => ({ position, value: position }), primary);
  return { store, guard, at };
}

it('asks the store once, for as long as the index only moves on', async () => {
  const { store, guard, at } = guardWith(CURRENT);
  expect(await Promise.all([at(3), at(3), at(7)])).toEqual([3, 3, 7]);
  await guard.reconsider();
  expect(store).toHaveBeenCalledTimes(1);
});

it.each([BEHIND, UNKNOWN, { is: 'empty', reason: 'empty' }])(
  'refuses an index that has gone back and is $is, until it is where it was',
  async (standing) => {
    const { store, at } = guardWith(CURRENT);
    await at(7);
    store.mockResolvedValue(standing);
    for (const position of [3, 3, 6]) await expect(at(position)).rejects.toThrow(standing.reason);
    expect(await at(7)).toBe(7);
    expect(store.mock.calls).toEqual([[false], [true], [true]]);
  },
);

it('follows an index back if the store vouches for it', async () => {
  const { at } = guardWith(CURRENT);
  expect([await at(7), await at(2)]).toEqual([7, 2]);
});

it('does not take a trailing replica for a restore', async () => {
  const { store, at } = guardWith(CURRENT);
  await at(7);
  store.mockResolvedValue(BEHIND);
  expect([await at(5, async () => 7), await at(5, () => Promise.reject(new Error('down')))]).toEqual([5, 5]);
  await expect(at(5, async () => 5)).rejects.toThrow('behind');
});

it('refuses a backup that is loaded into an index that was empty', async () => {
  const { store, at } = guardWith({ is: 'empty', reason: 'empty' });
  expect(await at(-1)).toBe(-1);
  store.mockResolvedValue(BEHIND);
  await expect(at(3)).rejects.toThrow('behind');
});

it('serves while the store cannot say, and stops if it then calls the index behind', async () => {
  const { store, guard, at } = guardWith(UNKNOWN);
  expect(await at(3)).toBe(3);
  store.mockResolvedValue(BEHIND);
  await guard.reconsider();
  await expect(at(3)).rejects.toThrow('behind');
});
