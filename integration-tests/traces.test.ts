import { encodeBatch } from '@hedgerow/protocol';
import { eventually, type Hedgerow, runHedgerow, startHedgerow } from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { startOtlpReceiver } from './support/otlp-receiver.js';
import { WireClient } from './support/wire-client.js';

let store: SlowStore;
let receiver: Awaited<ReturnType<typeof startOtlpReceiver>>;
let dev: Hedgerow;

beforeEach(async () => {
  [store, receiver] = await Promise.all([startSlowStore(), startOtlpReceiver()]);
});

afterEach(async () => {
  await dev?.kill();
  await store.stop();
  receiver.stop();
});

/** One fetch whose first GET never answers. Gives the size of its records. */
async function hedgedFetch(env) {
  dev = await startHedgerow(
    'dev',
    {
      ...store.properties,
      'inkless.fetch.hedge.ttfb.threshold.ms': 500,
      'reader.store.attempt.timeout.ms': 9000,
    },
    { env: { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoint, ...env } },
  );
  const wire = await WireClient.connect(dev.address);
  await wire.createTopic('traced');
  await wire.produce('traced', encodeBatch([{ key: null, value: 'private', timestamp: 1n }]));
  await store.inject({ kind: 'stall' });
  const { batches } = await wire.fetch('traced', 0, { maxWaitMs: 20_000 });
  wire.close();
  expect(batches).toHaveLength(1);
  return batches[0].length;
}

it('traces a fetch, its index lookup, its primary and its hedge, and who won', async () => {
  const bytes = await hedgedFetch({ OTEL_SERVICE_NAME: 'reader-7', OTEL_BSP_SCHEDULE_DELAY: '50' });
  const root = await eventually(() => receiver.spans.find(({ name }) => name === 'fetch') ?? false);
  expect(root).toMatchObject({
    parentId: undefined,
    attributes: { 'hedgerow.partitions': 1, 'hedgerow.bytes': bytes },
    resource: { 'service.name': 'reader-7' },
  });
  const children = receiver.spans.filter(
    ({ traceId, parentId }) => traceId === root.traceId && parentId === root.spanId,
  );
  expect(Object.fromEntries(children.map(({ name, attributes }) => [name, attributes]))).toMatchObject({
    'index.lookup': { 'hedgerow.partitions': 1 },
    'store.primary': { 'hedgerow.outcome': 'lost', 'hedgerow.path': 'hot' },
    'store.hedge': { 'hedgerow.outcome': 'won', 'hedgerow.hedge.trigger': 'first_byte' },
  });
  expect(JSON.stringify(receiver.spans)).not.toMatch(/private|test-secret-key/);
});

it('sends the spans that it still holds when it stops', async () => {
  await hedgedFetch({ OTEL_BSP_SCHEDULE_DELAY: '600000' });
  expect(receiver.spans).toEqual([]);
  await dev.stop();
  expect(receiver.spans).toContainEqual(
    expect.objectContaining({
      name: 'fetch',
      resource: expect.objectContaining({ 'service.name': 'hedgerow' }),
    }),
  );
});

it('obeys the standard sampler variables', async () => {
  await hedgedFetch({ OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0' });
  await dev.stop();
  expect(receiver.spans).toEqual([]);
});

it('refuses to start with a protocol that it cannot export', async () => {
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' };
  const taken = new URL(receiver.endpoint).host; // Should it start after all, it gets no further than this.
  expect(await runHedgerow(['dev', '--override', `reader.http.listener=${taken}`], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('http/protobuf only'),
  });
});
