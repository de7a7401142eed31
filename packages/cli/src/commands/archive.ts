import { formatAddress, renewedBrokerTls } from '@hedgerow/config';
import type { Cancel } from '@hedgerow/runtime';
import { Archiver, type TopicProgress } from '@hedgerow/writer';
import { plural } from '../check/format.js';
import { type CommonOptions, configSource } from '../config-source.js';
import { formatBytes } from '../format-bytes.js';
import { runService, type ServiceContext } from '../service.js';
import { openWritePath } from '../write-path.js';

const PROGRESS_INTERVAL_MS = 5000;

export function archive(file: string, options: CommonOptions): Promise<void> {
  return runService({
    source: configSource('archive', file, options),
    http: ({ archive }) => ['reader.archive.http.listener', archive.http],
    async start(service) {
      const { config, telemetry, onStop, onReload } = service;
      const archiver = new Archiver(config, { ...(await openWritePath(service)), telemetry });
      onStop(() => archiver.stop());
      await archiver.start();
      onReload((next) => archiver.useTls(renewedBrokerTls(config.archive.broker, next.archive.broker)));
      printProgress(service, archiver);
      const { topics, http } = config.archive;
      return `Hedgerow is archiving ${topics.join(', ')}. Metrics: http://${formatAddress(http)}/metrics\n`;
    },
  });
}

/** Prints a topic's line whenever it has changed. */
function printProgress({ clock, onStop }: ServiceContext, archiver: Archiver): void {
  let printed = new Set<string>();
  let cancel: Cancel;
  const print = (): void => {
    const lines = archiver.progress().map(describe);
    const time = new Date(clock.epochMs()).toISOString();
    for (const line of lines) if (!printed.has(line)) process.stdout.write(`${time}  ${line}\n`);
    printed = new Set(lines);
    cancel = clock.after(PROGRESS_INTERVAL_MS, print);
  };
  cancel = clock.after(1000, print);
  onStop(() => cancel());
}

function describe({ topic, partitions, lag, sizeBytes, openGaps, problems }: TopicProgress): string {
  const states = Object.entries(partitions).flatMap(([state, count]) =>
    count > 0 ? [`${count} ${state}`] : [],
  );
  const summary = `${topic}: lag ${lag ?? 'unknown'}, ${formatBytes(sizeBytes)} archived, partitions ${states.join(', ') || 'none'}`;
  const gaps = openGaps > 0 ? [`Consumers wait at ${plural(openGaps, 'gap')}: see hedgerow status`] : [];
  return [summary, ...gaps, ...problems].join('. ');
}
