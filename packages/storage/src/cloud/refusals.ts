import { StoreError, type StoreErrorKind } from '../object-store.js';

/** What a service's own error code means, and what to do about it. */
export type KnownRefusal = readonly [kind: StoreErrorKind, meaning: string];

/** How to explain one cloud's refusals. */
export type Vendor = Readonly<{
  name: string;
  /** Configuration keys, for messages. */
  credentialKeys: string;
  endpointKey: string;
  refusals: Readonly<Record<string, KnownRefusal>>;
}>;

/** Uses only the status and the code: the services' own messages quote object keys and signatures. */
export function explainRefusal(vendor: Vendor, status: number, rawCode: string | undefined): StoreError {
  const code = rawCode?.match(/^[\w.]{1,64}$/)?.[0];
  const known = code && Object.hasOwn(vendor.refusals, code) ? vendor.refusals[code] : undefined;
  const [kind, meaning] = known ?? meaningOfStatus(vendor, status);
  return new StoreError(kind, `${vendor.name} answered ${status}${code ? ` ${code}` : ''}: ${meaning}`);
}

function meaningOfStatus({ credentialKeys, endpointKey }: Vendor, status: number): KnownRefusal {
  if (status === 429 || status === 503) return ['throttled', 'it asks for fewer requests'];
  if (status === 401 || status === 403) return ['denied', `check ${credentialKeys}, and their permissions`];
  if (status === 416) return ['transient', 'the object is shorter than the index says'];
  if (status === 408 || status === 409 || status >= 500) return ['transient', 'the request failed'];
  if (status < 300) return ['transient', 'its reply could not be understood'];
  // That includes a bare 404, which a wrong address gives too: it does not prove that an object is gone.
  return ['denied', `the request was refused; check ${endpointKey}`];
}

export function explainMissingCredentials(vendor: Vendor, code: string): StoreError {
  const unreachable =
    /^E(CONN|TIMEDOUT|AI_AGAIN|NOTFOUND|HOSTUNREACH|NETUNREACH|PIPE)|Timeout|Deadline|Throttl|^(5\d\d|429)$/;
  return new StoreError(
    unreachable.test(code) ? 'transient' : 'denied',
    `Could not get credentials for ${vendor.name} (${code}): check ${vendor.credentialKeys}`,
  );
}
