import { encodeBatch } from '@hedgerow/protocol';
import { Consumer } from './consumer.js';

function consumerOfBatchesAt(...offsets) {
  const batches = offsets.map((baseOffset) => encodeBatch([{ value: 'a' }, { value: 'b' }], { baseOffset }));
  const partitions = [{ partitionIndex: 0, errorCode: 0, records: [Buffer.concat(batches)] }];
  const connection = { request: async () => ({ errorCode: 0, responses: [{ topic: 'topic', partitions }] }) };
  return new Consumer(connection).seek('topic', 0, 0).seek('topic', 1, 0);
}

it('advances a partition that got records, and asks for it last next time', async () => {
  const consumer = consumerOfBatchesAt(0n, 2n);
  await consumer.next();
  expect([...consumer.positions('topic')]).toEqual([
    [1, 0],
    [0, 4],
  ]);
});

it.each([
  ['a gap', 3n],
  ['a repeat', 0n],
])('fails on %s', async (_, offset) => {
  await expect(consumerOfBatchesAt(0n, offset).next()).rejects.toThrow(
    `gave offset ${offset} where 2 was due`,
  );
});
