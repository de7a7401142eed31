import { ManualClock } from '@hedgerow/testkit/fakes';
import { ObjectPipeline } from './object-pipeline.js';

it('is not done with the bytes of an object while an upload that it gave up on may read them', async () => {
  const clock = new ManualClock();
  const write = jest
    .fn()
    .mockReturnValueOnce(new Promise(() => {}))
    .mockResolvedValue();
  const settings = { maxUploadAttempts: 2, uploadBackoffMs: 10, uploadConcurrency: 2 };
  const pipeline = new ObjectPipeline(settings, { store: { write }, clock }, async () => 'key');
  const objects = [[Buffer.from('hangs once')], [Buffer.from('goes through')]];
  const committed = Promise.all(objects.map((parts) => pipeline.submit(parts, async () => {})));
  await clock.advance(20_000);
  await committed;
  expect(objects.map((parts) => pipeline.isDoneWith(parts))).toEqual([false, true]);
});
