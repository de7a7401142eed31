import { type BatchIndex, openBatchIndex, openOwnIndex } from '@hedgerow/control-plane';
import { type ArchivePort, formatAddress } from '@hedgerow/server';
import { type CommonOptions, configSource } from '../config-source.js';
import { startReadPath } from '../read-path.js';
import { runService, type Service } from '../service.js';

/** No archiver holds fetched records this long without committing them. */
const ARCHIVER_SILENCE_MS = 60 * 60 * 1000;

export function serve(file: string, options: CommonOptions): Promise<void> {
  return runService({
    source: configSource('serve', file, options),
    http: ({ http }) => ['reader.http.listener', http],
    async start(service) {
      const { config, clock, logger, onStop } = service;
      const { broker, listener, http } = config;
      if (!broker) throw new Error('the settings name no broker. Set reader.bootstrap.servers');
      const index = await openBatchIndex(config.index, { clock, logger });
      onStop(() => index.close());
      const archive = index.mayHoldArchives ? archivePort(service, index) : null;
      await startReadPath(service, { index, broker, archive });
      const brokers = broker.bootstrapServers.map(formatAddress).join(', ');
      return (
        `Hedgerow is ready at ${formatAddress(listener.advertised)}, beside ${brokers}. ` +
        `Metrics: http://${formatAddress(http)}/metrics\n`
      );
    },
  });
}

function archivePort({ config, clock, logger }: Service, index: BatchIndex): ArchivePort {
  const { topics, includesTopic } = config.archive;
  return {
    mayHold: (name) => topics.length === 0 || includesTopic(name),
    lostUntil: (partition) => index.lostUntil(partition, clock.epochMs() - ARCHIVER_SILENCE_MS),
    async trim(partition, offset) {
      const [log] = await index.confirmLogs([partition]);
      if (!log?.archived) return null;
      // Opened only for this, so that a reader whose clients never delete can do with SELECT alone.
      const writable = await openOwnIndex(config.index, { clock, logger });
      return writable.trim(partition, offset).finally(() => writable.close());
    },
  };
}
