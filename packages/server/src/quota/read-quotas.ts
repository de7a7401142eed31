import type { HostPort } from '@hedgerow/config';
import { DescribeClientQuotas, ErrorCode, errorName } from '@hedgerow/protocol';
import type { BrokerAccess } from '../broker-access.js';
import type { QuotaRule } from './quota-table.js';

/** Rejects with the cause if the broker will not tell. */
export async function readQuotas(
  access: BrokerAccess,
  addresses: () => Promise<readonly HostPort[]>,
): Promise<QuotaRule[]> {
  if (!access.canAsk) throw new Error('The listener asks for a login, and reader.quota.sasl.* gives none');
  return access.visit(await addresses(), async (broker) => {
    if (!broker.versionsOf(DescribeClientQuotas)) return [];
    await broker.logIn();
    const { errorCode, entries } = await broker.ask(DescribeClientQuotas, 0, {
      components: [],
      strict: false,
    });
    if (errorCode !== ErrorCode.NONE) {
      throw new Error(`The broker answers DescribeClientQuotas with ${errorName(errorCode)}`);
    }
    return (entries ?? []).flatMap(({ entity, values }) => {
      const byteRate = values.find(({ key }) => key === 'consumer_byte_rate')?.value;
      const nameOf = (type: string): string | null | undefined =>
        entity.find(({ entityType }) => entityType === type)?.entityName;
      return byteRate ? [{ user: nameOf('user'), clientId: nameOf('client-id'), byteRate }] : [];
    });
  });
}
