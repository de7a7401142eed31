import { formatAddress } from '@hedgerow/config';
import type { CheckContext, Finding } from './finding.js';
import { checkAdvertised } from './ports.js';
import { checkStore } from './store.js';

/** Logs, in the background, the mistakes that would otherwise show only when a client fetches. Call it once listening. */
export function warnOfMistakes(context: CheckContext): void {
  const { storage, listener } = context.config;
  const warn = (message: string) => (finding: Finding) => {
    const { status, detail: reason, remedy } = finding;
    if (status === 'failed') context.logger.warn({ reason, remedy }, message);
  };
  if (storage.kind !== 'directory')
    void checkStore(context, []).then(warn('The object store cannot be read'));
  if (formatAddress(listener.advertised) !== formatAddress(listener.bind)) {
    void checkAdvertised(context).then(warn('The advertised address does not answer'));
  }
}
