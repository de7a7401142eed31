import { StoreError, type StoreErrorKind } from './object-store.js';

/** Reads share one request for credentials and can't cancel it, so it needs a deadline of its own. */
export const CREDENTIALS_TIMEOUT_MS = 10_000;

/** What a service's own error code means, and what to do about it. */
export type KnownRefusal = readonly [kind: StoreErrorKind, meaning: string];

export type Service = Readonly<{
  name: string;
  /** Configuration keys, for messages. */
  credentialKeys: string;
  endpointKey: string;
  refusals: Readonly<Record<string, KnownRefusal>>;
}>;

/** Uses only the status and the code: the services' own messages quote object keys and signatures. */
export function explainRefusal(service: Service, status: number, rawCode: string | undefined): StoreError {
  const code = rawCode?.match(/^[\w.]{1,64}$/)?.[0];
  const known = code && Object.hasOwn(service.refusals, code) ? service.refusals[code] : undefined;
  const [kind, meaning] = known ?? meaningOfStatus(service, status);
  return new StoreError(kind, `${service.name} answered ${status}${code ? ` ${code}` : ''}: ${meaning}`);
}

function meaningOfStatus({ credentialKeys, endpointKey }: Service, status: number): KnownRefusal {
  if (status === 429 || status === 503) return ['throttled', 'it asks for fewer requests'];
  if (status === 401 || status === 403) return ['denied', `check ${credentialKeys}, and their permissions`];
  if (status === 416) return ['transient', 'the object is shorter than the index says'];
  if (status === 408 || status === 409 || status >= 500) return ['transient', 'the request failed'];
  if (status < 300) return ['transient', 'its reply could not be understood'];
  // That includes a bare 404, which a wrong address gives too: it does not prove that an object is gone.
  return ['denied', `the request was refused; check ${endpointKey}`];
}

export function tooLarge(maxBytes: number): StoreError {
  return new StoreError(
    'denied',
    `The object is larger than the ${maxBytes} bytes that were expected at most`,
  );
}

export function explainMissingCredentials(service: Service, code: string): StoreError {
  const unreachable = /^E(CONN|TIMEDOUT|AI_AGAIN|NOTFOUND|HOSTUNREACH|NETUNREACH|PIPE)|Timeout|^(5\d\d|429)$/;
  return new StoreError(
    unreachable.test(code) ? 'transient' : 'denied',
    `Could not get credentials for ${service.name} (${code}): check ${service.credentialKeys}`,
  );
}
