import type { HostPort } from '@hedgerow/config';
import { DescribeClientQuotas, DescribeConfigs, ErrorCode, errorName, Metadata } from '@hedgerow/protocol';
import type { BrokerAccess, BrokerVisit } from '../broker-access.js';
import type { BrokerNode } from '../broker-directory.js';
import { principalMapping } from './principal-mapping.js';
import { type QuotaRule, QuotaTable } from './quota-table.js';

const BROKER_RESOURCE = 4;
const MAPPING_RULES = 'ssl.principal.mapping.rules';

/** Rejects with the cause if the broker will not tell. */
export async function readQuotas(
  access: BrokerAccess,
  addresses: () => Promise<readonly HostPort[]>,
): Promise<QuotaTable> {
  if (!access.canAsk) throw new Error('The listener asks for a login, and reader.quota.sasl.* gives none');
  return access.visit(await addresses(), async (broker) => {
    if (!broker.versionsOf(DescribeClientQuotas)) return new QuotaTable([]);
    await broker.logIn();
    const rules = await readRules(broker);
    if (!access.authority || rules.every(({ user }) => user === undefined)) return new QuotaTable(rules);
    const { brokers } = await broker.ask(Metadata, 1, { topics: [] });
    // Two are asked, in case one has stalled.
    const mapping = await Promise.any(
      brokers.slice(0, 2).map((node) => readMappingRules(access, node)),
    ).catch(({ errors }: AggregateError) =>
      Promise.reject(errors[0] ?? new Error('The cluster lists no broker')),
    );
    return new QuotaTable(rules, principalMapping(mapping));
  });
}

async function readRules(broker: BrokerVisit): Promise<QuotaRule[]> {
  const { errorCode, entries } = await broker.ask(DescribeClientQuotas, 0, { components: [], strict: false });
  if (errorCode !== ErrorCode.NONE) {
    throw new Error(`The broker answers DescribeClientQuotas with ${errorName(errorCode)}`);
  }
  return (entries ?? []).flatMap(({ entity, values }) => {
    const byteRate = values.find(({ key }) => key === 'consumer_byte_rate')?.value;
    const nameOf = (type: string): string | null | undefined =>
      entity.find(({ entityType }) => entityType === type)?.entityName;
    return byteRate ? [{ user: nameOf('user'), clientId: nameOf('client-id'), byteRate }] : [];
  });
}

/** A broker describes only itself. It asks for the same right as reading quotas does. */
function readMappingRules(access: BrokerAccess, node: BrokerNode): Promise<string> {
  const resources = [
    { resourceType: BROKER_RESOURCE, resourceName: String(node.nodeId), configurationKeys: [MAPPING_RULES] },
  ];
  return access.visit([node], async (broker) => {
    const [result] = (await broker.ask(DescribeConfigs, 1, { resources })).results;
    if (result?.errorCode)
      throw new Error(`The broker answers DescribeConfigs with ${errorName(result.errorCode)}`);
    return result?.configs[0]?.value ?? '';
  });
}
