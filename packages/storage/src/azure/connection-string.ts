import type { AzureCredentials } from '@hedgerow/config';

export type AzureAccount = Exclude<AzureCredentials, { kind: 'connection-string' }>;

/** Azurite's account, whose key is public. */
const EMULATOR = {
  accountName: 'devstoreaccount1',
  accountKey: 'Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==',
};

/** Gives what is wrong instead, in words that quote nothing. The defaults are those of the SDK that Inkless uses. */
export function parseConnectionString(text: string): AzureAccount | string {
  const fields = new Map<string, string>();
  for (const field of text.split(';')) {
    const [name = '', ...value] = field.split('=');
    fields.set(name.trim().toLowerCase(), value.join('=').trim());
  }
  const get = (name: string): string | undefined => fields.get(name.toLowerCase()) || undefined;

  if (get('UseDevelopmentStorage')?.toLowerCase() === 'true') {
    const origin = get('DevelopmentStorageProxyUri') ?? 'http://127.0.0.1:10000';
    return { kind: 'key', endpoint: `${origin.replace(/\/$/, '')}/${EMULATOR.accountName}`, ...EMULATOR };
  }
  const [accountName, accountKey, sasToken] = ['AccountName', 'AccountKey', 'SharedAccessSignature'].map(get);
  const protocol = get('DefaultEndpointsProtocol') ?? 'https';
  const suffix = get('EndpointSuffix') ?? 'core.windows.net';
  const endpoint = get('BlobEndpoint') ?? (accountName && `${protocol}://${accountName}.blob.${suffix}`);
  if (!endpoint) return 'it has neither AccountName nor BlobEndpoint';
  if (!/^https?:/i.test(endpoint) || !URL.canParse(endpoint))
    return 'it does not give an HTTP or HTTPS address';
  if (accountKey) {
    return accountName
      ? { kind: 'key', endpoint, accountName, accountKey }
      : 'it has AccountKey without AccountName';
  }
  if (sasToken) return { kind: 'sas', endpoint, sasToken: sasToken.replace(/^\?/, '') };
  return 'it has neither AccountKey nor SharedAccessSignature';
}
