import { X509Certificate } from 'node:crypto';
import type { DetailedPeerCertificate } from 'node:tls';
import type { TlsMaterial } from './settings.js';

const parsed = new WeakMap<readonly string[], X509Certificate[]>();

function signs(issuer: X509Certificate, subject: X509Certificate): boolean {
  return subject.checkIssued(issuer) && subject.verify(issuer.publicKey);
}

/**
 * Node also trusts the authorities in a PKCS12 keystore's own chain, which Kafka does not. So a peer that TLS has
 * verified must be shown to lead to the truststore too. Gives the reason if it does not.
 */
export function outsideTruststore(
  { pfx, ca }: TlsMaterial,
  peer: DetailedPeerCertificate,
): Error | undefined {
  if (!pfx || !ca) return undefined;
  const trusted = parsed.get(ca) ?? ca.map((pem) => new X509Certificate(pem));
  parsed.set(ca, trusted);
  let subject = new X509Certificate(peer.raw);
  for (let link = peer; ; link = link.issuerCertificate) {
    if (trusted.some((each) => each.raw.equals(subject.raw) || signs(each, subject))) return undefined;
    const above = link.issuerCertificate; // A self-signed certificate is its own issuer.
    const issuer = above && above !== link ? new X509Certificate(above.raw) : null;
    if (!issuer?.ca || !signs(issuer, subject))
      return new Error('No authority in the truststore has signed the certificate');
    subject = issuer;
  }
}
