import { formatAddress } from '@hedgerow/config';
import { openBatchIndexPatiently } from '@hedgerow/control-plane';
import { requireOwnStore } from '../archive/pairing.js';
import { openArchivePort } from '../archive-port.js';
import { type CommonOptions, configSource } from '../config-source.js';
import { startReadPath } from '../read-path.js';
import { runService } from '../service.js';

export function serve(file: string, options: CommonOptions): Promise<void> {
  return runService({
    source: configSource('serve', file, options),
    http: ({ http }) => ['reader.http.listener', http],
    async start(service) {
      const { config, clock, logger, onStop } = service;
      const { broker, listener, http } = config;
      if (!broker) throw new Error('the settings name no broker. Set reader.bootstrap.servers');
      const index = await openBatchIndexPatiently(config.index, { clock, logger });
      onStop(() => index.close());
      if (index.mayHoldArchives) await requireOwnStore(service);
      const archive = index.mayHoldArchives ? openArchivePort(service, index) : null;
      await startReadPath(service, { index, broker, archive });
      const brokers = broker.bootstrapServers.map(formatAddress).join(', ');
      return (
        `Hedgerow is ready at ${formatAddress(listener.advertised)}, beside ${brokers}. ` +
        `Metrics: http://${formatAddress(http)}/metrics\n`
      );
    },
  });
}
