import type { QuotaSettings, SecurityProtocol } from '../settings.js';
import type { Values } from '../values.js';
import { saslSettings } from './sasl.js';

const RATE = 'reader.quota.consumer.byte.rate';

export function quotaSettings(values: Values, protocol: SecurityProtocol): QuotaSettings {
  const rate = values.get(RATE);
  if (rate === 0) values.fail(RATE, 'is 0, which would serve nothing: -1 is no limit');
  const hasLogin = values.setKeysUnder('reader.quota.sasl.').length > 0;
  return {
    enabled: values.get('reader.quota.enable'),
    fallbackByteRate: rate < 0 ? Infinity : rate,
    sasl: hasLogin ? saslSettings(values, 'reader.quota.', protocol) : null,
  };
}
