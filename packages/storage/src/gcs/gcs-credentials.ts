import type { GcsCredentials } from '@hedgerow/config';
import type { Clock } from '@hedgerow/runtime';
import { GoogleAuth, type GoogleAuthOptions, gcpMetadata, JWT, type JWTInput } from 'google-auth-library';
import { explainMissingCredentials, type Vendor } from '../cloud/refusals.js';
import { reloadingFile } from '../cloud/reloading-file.js';
import { CREDENTIALS_TIMEOUT_MS, renewing } from '../cloud/renewing.js';
import { codeOf } from '../store-call.js';
import type { StoreOptions } from '../store-options.js';

const SCOPES = ['cloud-platform', 'devstorage.full_control'].map(
  (name) => `https://www.googleapis.com/auth/${name}`,
);
/** The library replaces a token minutes before it expires, so whatever it gives is good for this long. */
const TRUSTED_FOR_MS = 2 * 60_000;
const ASK_AGAIN_AFTER_MS = 30_000;
const CLIENT_OPTIONS = { transporterOptions: { timeout: CREDENTIALS_TIMEOUT_MS } };

/** Gives the headers that carry the credentials. */
export type Authorize = () => Promise<Readonly<Record<string, string>>>;

export async function gcsAuthorizer(
  credentials: GcsCredentials,
  vendor: Vendor,
  options: StoreOptions,
): Promise<Authorize> {
  const fromJson = (json: string): Authorize => authorizerOf(json, vendor, options.clock);
  switch (credentials.kind) {
    case 'anonymous':
      return async () => ({});
    case 'default':
      return tokensFromLibrary(undefined, vendor, options.clock);
    case 'json':
      return fromJson(credentials.json);
    case 'file': {
      const key = 'inkless.storage.gcs.credentials.path';
      const parse = (bytes: Buffer): Authorize => fromJson(bytes.toString());
      const current = await reloadingFile({ path: credentials.path, key, cloud: 'GCS', parse }, options);
      return async () => (await current())();
    }
  }
}

/** As for Inkless, the JSON is a key, or else holds a token that something else keeps fresh. */
function authorizerOf(json: string, vendor: Vendor, clock: Clock): Authorize {
  const key = parseOrNull(json);
  if (typeof key?.type === 'string')
    return tokensFromLibrary(key as GoogleAuthOptions['credentials'], vendor, clock);
  const token = key?.access_token;
  if (typeof token === 'string' && token.trim())
    return async () => ({ authorization: `Bearer ${token.trim()}` });
  // Given nothing, the library would quietly use the machine's own identity.
  throw explainMissingCredentials(vendor, 'not a JSON key or access_token');
}

/** The parser's own message would quote the text. */
function parseOrNull(json: string): Readonly<Record<string, unknown>> | null {
  try {
    return JSON.parse(json.trim());
  } catch {
    return null;
  }
}

/** Left to find a key's kind by itself, the library prints a warning. */
function sourceOf(credentials: GoogleAuthOptions['credentials']): GoogleAuthOptions {
  if (credentials?.type !== 'service_account') return { credentials };
  const authClient = new JWT({ scopes: SCOPES, ...CLIENT_OPTIONS });
  authClient.fromJSON(credentials as JWTInput);
  return { authClient };
}

function tokensFromLibrary(
  credentials: GoogleAuthOptions['credentials'],
  vendor: Vendor,
  clock: Clock,
): Authorize {
  let auth: GoogleAuth | undefined;
  return renewing(
    clock,
    async () => {
      auth ??= new GoogleAuth({
        ...sourceOf(credentials),
        scopes: SCOPES,
        projectId: 'unused', // Objects need none, and unset it is looked for on the metadata server.
        clientOptions: CLIENT_OPTIONS,
      });
      const value = Object.fromEntries(await auth.getRequestHeaders());
      const nowMs = clock.epochMs();
      return { value, renewAtMs: nowMs + ASK_AGAIN_AFTER_MS, expiresAtMs: nowMs + TRUSTED_FOR_MS };
    },
    (error) => {
      // The library would join every later call to a request that the metadata server has left unanswered, and
      // would remember for good that the server was once away.
      auth = undefined;
      gcpMetadata.resetIsAvailableCache();
      const status = (error as { response?: { status?: number } }).response?.status;
      return explainMissingCredentials(vendor, status ? String(status) : codeOf(error));
    },
  );
}
