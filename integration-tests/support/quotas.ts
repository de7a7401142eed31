import { defineApi } from '../../packages/protocol/src/schema/api.js';
import { bool, float64, int16, int32, list, string } from '../../packages/protocol/src/schema/fields.js';
import { withWireClient } from './wire-client.js';

const entity = list({ entityType: string, entityName: string.nullable() });

const AlterClientQuotas = defineApi('AlterClientQuotas', {
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 1,
  request: {
    entries: list({ entity, ops: list({ key: string, value: float64, remove: bool }) }),
    validateOnly: bool,
  },
  response: {
    throttleTimeMs: int32,
    entries: list({ errorCode: int16, errorMessage: string.nullable(), entity }),
  },
});

/** Sets `consumer_byte_rate`, or removes it for `null`. A `null` name is the default user or client id. */
export async function setConsumerQuota(
  address: string,
  names: Readonly<{ user?: string | null; 'client-id'?: string | null }>,
  byteRate: number | null,
): Promise<void> {
  const entry = {
    entity: Object.entries(names).map(([entityType, entityName]) => ({ entityType, entityName })),
    ops: [{ key: 'consumer_byte_rate', value: byteRate ?? 0, remove: byteRate === null }],
  };
  const { entries } = await withWireClient(address, (broker) =>
    broker.ask(AlterClientQuotas, 0, { entries: [entry], validateOnly: false }),
  );
  expect(entries).toMatchObject([{ errorCode: 0 }]);
}
