import type { StorageSettings } from '@hedgerow/config';
import type { Clock, Logger } from '@hedgerow/runtime';
import { openDirectoryStore } from './directory-store.js';
import type { ObjectStore } from './object-store.js';

export type StoreOptions = Readonly<{
  clock: Clock;
  logger: Logger;
  /** How many requests the caller can have in flight, hedges included. */
  maxConnections: number;
  /** Opening a directory then neither creates nor tidies it. */
  readOnly?: boolean;
}>;

/** Loads only the SDK that `settings` needs, and sends no request. Rejects with a `StoreError`. */
export async function openStore(settings: StorageSettings, options: StoreOptions): Promise<ObjectStore> {
  switch (settings.kind) {
    case 'directory':
      return openDirectoryStore(settings.path, options.clock, options.readOnly);
    case 's3':
      return (await import('./s3-store.js')).openS3Store(settings, options);
    case 'gcs':
      return (await import('./gcs-store.js')).openGcsStore(settings, options.maxConnections);
    case 'azure':
      return (await import('./azure-store.js')).openAzureStore(settings, options);
  }
}
