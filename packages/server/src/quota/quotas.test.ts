import { silentLogger } from '@hedgerow/runtime';
import { ManualClock, RecordingTelemetry } from '@hedgerow/testkit/fakes';
import { principalMapping } from './principal-mapping.js';
import { QuotaTable } from './quota-table.js';
import { Quotas } from './quotas.js';

const ALICE = { broker: 1, user: 'alice', clientId: 'app' };

async function rig(rules, settings = {}) {
  const [clock, telemetry, warnings] = [new ManualClock(), new RecordingTelemetry(), []];
  const broker = { rules };
  const quotas = new Quotas({
    settings: () => ({ enabled: true, fallbackByteRate: Infinity, sasl: null, ...settings }),
    read: async () => (broker.rules ? new QuotaTable(broker.rules) : Promise.reject(new Error('denied'))),
    logger: { ...silentLogger, warn: (fields) => warnings.push(fields) },
    clock,
    telemetry,
  });
  await quotas.refresh();
  const account = (payer) => quotas.accountFor({ ...ALICE, ...payer });
  return { quotas, account, broker, clock, telemetry, warnings };
}

it("takes the first rule in Kafka's order of precedence", () => {
  const rules = [
    { user: 'alice', clientId: 'app' },
    { user: 'alice', clientId: null },
    { user: 'alice' },
    { user: null, clientId: 'app' },
    { user: null, clientId: null },
    { user: null },
    { clientId: 'app' },
    { clientId: null },
  ].map((rule, byteRate) => ({ ...rule, byteRate }));
  const others = [{ user: 'bob' }, { user: 'alice', clientId: 'web' }, { clientId: 'web' }];
  const winners = [...rules.keys(), rules.length].map((first) =>
    new QuotaTable([
      ...others.map((rule) => ({ ...rule, byteRate: 99 })),
      ...rules.slice(first).reverse(),
    ]).quotaFor('alice', 'app'),
  );
  expect(winners.map((quota) => quota?.byteRate)).toEqual([0, 1, 2, 3, 4, 5, 6, 7, undefined]);
});

it.each([
  [{ user: 'alice' }, { clientId: 'web' }, true],
  [{ user: null }, { clientId: 'web' }, true],
  [{ user: null }, { user: 'bob' }, false],
  [{ user: 'alice', clientId: null }, { clientId: 'web' }, false],
  [{ clientId: 'app' }, { user: 'bob' }, true],
  [{ clientId: null }, { clientId: 'web' }, false],
  [{ user: 'alice' }, { broker: 2 }, false],
])('under the rule %j, whether %j shares the rate is %s', async (rule, other, shares) => {
  const { account } = await rig([{ ...rule, byteRate: 1000 }]);
  expect(account().charge(20_000)).toBeGreaterThan(0);
  expect(account(other).throttleMs() > 0).toBe(shares);
});

it.each([100, 50_000, 1_000_000])(
  'holds a greedy client to its rate with batches of %d bytes',
  async (size) => {
    const [byteRate, seconds] = [20_000, 1000];
    const { account, clock } = await rig([{ user: 'alice', byteRate }]);
    let bytes = 0;
    while (clock.now() < seconds * 1000) {
      const current = account();
      const sent = current.throttleMs() > 0 ? 0 : Math.max(1, Math.floor(current.maxBytes() / size)) * size;
      bytes += sent;
      await clock.advance(Math.max(5, current.charge(sent)));
    }
    expect(bytes / seconds / byteRate).toBeCloseTo(1, 1);
  },
);

it('frees a client at the next refresh when its quota is raised or removed', async () => {
  const { account, broker, quotas } = await rig([{ user: 'alice', byteRate: 1000 }]);
  expect(account().charge(1_000_000)).toBe(1000);
  broker.rules = [{ user: 'alice', byteRate: 1_000_000 }];
  await quotas.refresh();
  expect(account().throttleMs()).toBe(0);
  broker.rules = [];
  await quotas.refresh();
  expect(account().maxBytes()).toBe(Infinity);
});

it("uses the file's rate until quotas have been read, and the last ones after that, with one warning an outage", async () => {
  const { account, broker, quotas, warnings, telemetry } = await rig(null, { fallbackByteRate: 500 });
  await quotas.refresh();
  expect([account().byteRate, warnings.length, telemetry.sum('hedgerow.quotas.readable')]).toEqual([
    500, 1, 0,
  ]);
  broker.rules = [{ user: 'alice', byteRate: 1000 }];
  await quotas.refresh();
  expect([account({ user: 'bob' }).byteRate, telemetry.sum('hedgerow.quotas.readable')]).toEqual([
    Infinity,
    1,
  ]);
  broker.rules = null;
  await quotas.refresh();
  expect([account().byteRate, warnings.length]).toEqual([1000, 2]);
});

it('throttles nobody when quotas are turned off', async () => {
  const { account } = await rig([{ user: 'alice', byteRate: 1 }], { enabled: false, fallbackByteRate: 1 });
  expect(account().charge(1 << 30)).toBe(0);
});

it('counts every byte in a bounded number of series', async () => {
  const { account, telemetry } = await rig([]);
  for (let id = 0; id < 600; id++) account({ clientId: `app-${id}` }).record({ topic: 'orders', bytes: 10 });
  expect(telemetry.sum('hedgerow.topic.served.bytes', { topic: 'orders' })).toBe(6000);
  expect(telemetry.sum('hedgerow.client.served.bytes', { user: 'alice' })).toBe(5000);
  expect(telemetry.sum('hedgerow.client.served.bytes', { client_id: '(other)' })).toBe(1000);
});

it.each([
  ['', 'CN=a,O=b', 'CN=a,O=b'],
  ['RULE:^CN=(.*?),OU=Apps$/$1/, DEFAULT', 'CN=Orders,OU=Apps', 'Orders'],
  ['RULE:^CN=(.*?),OU=Apps$/$1/, DEFAULT', 'CN=Orders,OU=Staff', 'CN=Orders,OU=Staff'],
  ['RULE:^CN=x$/no/,RULE:^CN=(.*?),OU=(.*?)$/$1@$2/L', 'CN=Orders,OU=Apps', 'orders@apps'],
  ['RULE:(?i)^cn=(.*)$/team\\/$1\\$1/U', 'CN=a', 'TEAM/A$1'],
  ['RULE:CN=a/no/,RULE:^CN=.*$/<$0>/', 'CN=ab', '<CN=ab>'],
])('under the mapping rules "%s", %s is the user %s', (rules, subject, user) => {
  expect(principalMapping(rules)(subject)).toBe(user);
});
