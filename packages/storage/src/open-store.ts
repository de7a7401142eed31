import type { StorageSettings } from '@hedgerow/config';
import { openDirectoryStore } from './directory-store.js';
import type { ObjectStore } from './object-store.js';
import type { StoreOptions } from './store-options.js';

/** Loads only the SDK that `settings` needs, and sends no request. Rejects with a `StoreError`. */
export async function openStore(settings: StorageSettings, options: StoreOptions): Promise<ObjectStore> {
  switch (settings.kind) {
    case 'directory':
      return openDirectoryStore(settings.path, options.clock, options.readOnly);
    case 's3':
      return (await import('./s3/s3-api.js')).openS3Store(settings, options);
    case 'gcs':
      return (await import('./gcs/gcs-api.js')).openGcsStore(settings, options);
    case 'azure':
      return (await import('./azure/azure-api.js')).openAzureStore(settings, options);
  }
}
