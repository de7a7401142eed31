import { generateKeyPairSync, X509Certificate } from 'node:crypto';
import { createSecureContext, type DetailedPeerCertificate, type SecureContext } from 'node:tls';
import type { BrokerSettings, IdentitySettings, TlsMaterial } from '@hedgerow/config';
import type { Clock } from '@hedgerow/runtime';
import { AttributeTypeAndValue, AttributeValue, Name, RelativeDistinguishedName } from '@peculiar/asn1-x509';
import { LRUCache } from 'lru-cache';
import { type Issuer, issueCertificate, parseCertificate } from './issue-certificate.js';
import { exactSubjectOf, formatSubject, readSubject } from './subject.js';

/** A client whose certificate has been verified. */
export type ClientIdentity = Readonly<{
  /** The subject, as the broker will name it. */
  user: string;
  /** Why the reader may no longer speak for this client, or `null` while it may. */
  objection: () => string | null;
  /** What to show the broker. Throws if there is an objection. */
  credentials: () => SecureContext;
}>;

type Signer = IdentitySettings & Readonly<{ issuer: Issuer; trust: TlsMaterial | undefined }>;
type Issued = Readonly<{ context: SecureContext; renewAt: number }>;

const LIFETIME_MS = 10 * 60_000;
/** How far a broker's clock may differ from ours. */
const CLOCK_SKEW_MS = 5 * 60_000;
const MAX_KEPT = 256;

const OWN_COMMON_NAME = 'hedgerow-reader';
/** Under this name the reader asks for brokers and quotas. */
const OWN_NAME = new Name([
  new RelativeDistinguishedName([
    new AttributeTypeAndValue({
      type: '2.5.4.3',
      value: new AttributeValue({ utf8String: OWN_COMMON_NAME }),
    }),
  ]),
]);

function signerOf({ identity, tls }: BrokerSettings): Signer {
  if (!identity) throw new Error('The settings name no authority');
  const certificate = parseCertificate(new X509Certificate(identity.chain.join('')).raw);
  return { ...identity, issuer: { certificate, key: identity.key }, trust: tls?.material };
}

/**
 * A certificate is good only while those above it are. One that has already expired was no part of the path that
 * TLS verified: clients go on sending an authority's old certificate after it has been renewed.
 */
function endOfChain(leaf: DetailedPeerCertificate, now: number): number {
  const chain = new Set([leaf]);
  for (const { issuerCertificate } of chain) if (issuerCertificate) chain.add(issuerCertificate);
  const [own, ...above] = [...chain].map(({ valid_to }) => Date.parse(valid_to));
  return Math.min(own || 0, ...above.filter((end) => end > now));
}

/** Speaks for clients at the broker, with short-lived certificates of the same subjects as theirs. */
export class Authority {
  /** It never leaves this process, so a certificate that we issue is of no use to anyone who sees it. */
  readonly #keys = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  readonly #issued = new LRUCache<string, Issued>({ max: MAX_KEPT });
  #signer: Signer;

  constructor(
    settings: BrokerSettings,
    private readonly clock: Clock,
  ) {
    this.#signer = signerOf(settings);
  }

  reconfigure(settings: BrokerSettings): void {
    this.#signer = signerOf(settings);
    this.#issued.clear();
  }

  /** `certificate` must be one that TLS has verified. Throws the reason if the reader may not speak for it. */
  identify(certificate: DetailedPeerCertificate): ClientIdentity {
    const name = exactSubjectOf(certificate.raw);
    const subject = readSubject(name);
    const user = formatSubject(subject);
    // A broker's mapping rules may keep only the common name, and may change its case.
    if (subject.flat().some(({ type, value }) => type === 'CN' && value.toLowerCase() === OWN_COMMON_NAME)) {
      throw new Error(`${user} has the reader's own name`);
    }
    const endsAt = endOfChain(certificate, this.clock.epochMs());
    const { fingerprint256 } = certificate;
    let allowedBy: Signer | null = null;
    const objection = (): string | null => {
      if (this.clock.epochMs() >= endsAt) return `The certificate of ${user} has expired`;
      if (allowedBy !== this.#signer && !this.#signer.allows(subject)) {
        return `${user} is not in reader.identity.allowed.subjects`;
      }
      allowedBy = this.#signer;
      return null;
    };
    const insist = (): void => {
      const reason = objection();
      if (reason) throw new Error(reason);
    };
    insist();
    return {
      user,
      objection,
      credentials: () => {
        insist();
        return this.#credentials(fingerprint256, name, endsAt);
      },
    };
  }

  ownCredentials(): SecureContext {
    return this.#credentials('own', OWN_NAME, Infinity);
  }

  #credentials(holder: string, subject: Name, endsAt: number): SecureContext {
    const now = this.clock.epochMs();
    const kept = this.#issued.get(holder);
    if (kept && now < kept.renewAt) return kept.context;
    const { issuer, chain, trust } = this.#signer;
    const certificate = issueCertificate(issuer, {
      subject,
      publicKey: this.#keys.publicKey,
      notBefore: new Date(now - CLOCK_SKEW_MS),
      notAfter: new Date(Math.min(now + LIFETIME_MS, endsAt)),
    });
    const context = createSecureContext({
      ...trust,
      key: this.#keys.privateKey.export({ type: 'pkcs8', format: 'pem' }),
      cert: [certificate.toString(), ...chain].join(''),
    });
    this.#issued.set(holder, { context, renewAt: now + LIFETIME_MS - CLOCK_SKEW_MS });
    return context;
  }
}
