import { doubtsOf } from './recovery-doubts.js';

it.each([
  [false, ['Consumers wait at offsets that no object holds, in: orders.']],
  [true, []],
])('names only open gaps though no entry was lost (accepted: %s)', (accepted, doubts) => {
  const archives = [{ topicName: 'orders', gaps: [{ startOffset: 0n, endOffset: 5n, accepted }] }];
  expect(doubtsOf({ firstLostEntry: null, damagedKeys: [], undescribedCount: 0, archives })).toEqual(doubts);
});
