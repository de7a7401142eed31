import { formatAddress } from '@hedgerow/config';
import { openGuardedIndex } from '../archive/guarded-index.js';
import { openArchivePort } from '../archive-port.js';
import { type CommonOptions, configSource } from '../config-source.js';
import { startReadPath } from '../read-path.js';
import { runService } from '../service.js';

export function serve(file: string, options: CommonOptions): Promise<void> {
  return runService({
    source: configSource('serve', file, options),
    http: ({ http }) => ['reader.http.listener', http],
    async start(service) {
      const { broker, listener, http } = service.config;
      if (!broker) throw new Error('the settings name no broker. Set reader.bootstrap.servers');
      const { index, guard } = await openGuardedIndex(service);
      const archive = index.mayHoldArchives ? openArchivePort(service, { index, guard }) : null;
      await startReadPath(service, { index, broker, archive });
      const brokers = broker.bootstrapServers.map(formatAddress).join(', ');
      return (
        `Hedgerow is ready at ${formatAddress(listener.advertised)}, beside ${brokers}. ` +
        `Metrics: http://${formatAddress(http)}/metrics\n`
      );
    },
  });
}
