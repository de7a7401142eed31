import { connectionLimitUnder, descriptorLimit, descriptorsNeeded } from '../descriptors.js';
import type { CheckContext, Finding } from './finding.js';

export function checkDescriptors({ config }: CheckContext): Finding[] {
  const limit = connectionLimitUnder(descriptorLimit(), config);
  if (!limit) return [];
  return [
    {
      subject: 'limits',
      status: 'warning',
      detail: `${limit.reason}, and reader.max.connections is ${config.limits.maxConnections}`,
      remedy: `Raise the limit to ${descriptorsNeeded(config)}, or lower reader.max.connections`,
    },
  ];
}
