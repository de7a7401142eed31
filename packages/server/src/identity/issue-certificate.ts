import { type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { AsnConvert, OctetString } from '@peculiar/asn1-schema';
import * as x509 from '@peculiar/asn1-x509';

export type Issuer = Readonly<{ certificate: x509.TBSCertificate; key: KeyObject }>;

type Order = Readonly<{ subject: x509.Name; publicKey: KeyObject; notBefore: Date; notAfter: Date }>;

const SIGNATURES = {
  rsa: { digest: 'sha256', algorithm: '1.2.840.113549.1.1.11', parameters: null },
  ec: { digest: 'sha256', algorithm: '1.2.840.10045.4.3.2' },
  ed25519: { digest: null, algorithm: '1.3.101.112' },
} as const;

const toArrayBuffer = (bytes: Uint8Array): ArrayBuffer => Uint8Array.from(bytes).buffer;

export function parseCertificate(der: Buffer): x509.TBSCertificate {
  return AsnConvert.parse(der, x509.Certificate).tbsCertificate;
}

function extension(extnID: string, value: unknown): x509.Extension {
  return new x509.Extension({ extnID, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

/** Tells the broker which key signed, when a renewed authority has kept its name. */
function authorityKeyId({ extensions }: x509.TBSCertificate): x509.Extension[] {
  const own = extensions?.find(({ extnID }) => extnID === x509.id_ce_subjectKeyIdentifier);
  if (!own) return [];
  const keyIdentifier = AsnConvert.parse(own.extnValue, x509.KeyIdentifier);
  return [extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier }))];
}

/** A certificate that is good for a TLS client, and for nothing else. */
export function issueCertificate(
  issuer: Issuer,
  { subject, publicKey, ...validity }: Order,
): X509Certificate {
  const { digest, ...identifier } = SIGNATURES[issuer.key.asymmetricKeyType as keyof typeof SIGNATURES];
  const signatureAlgorithm = new x509.AlgorithmIdentifier(identifier);
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    // The first byte keeps the number positive, and its encoding the shortest.
    serialNumber: toArrayBuffer(Buffer.concat([Buffer.of(1), randomBytes(16)])),
    signature: signatureAlgorithm,
    issuer: issuer.certificate.subject,
    validity: new x509.Validity(validity),
    subject,
    subjectPublicKeyInfo: AsnConvert.parse(
      publicKey.export({ type: 'spki', format: 'der' }),
      x509.SubjectPublicKeyInfo,
    ),
    extensions: new x509.Extensions([
      extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: false })),
      extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_clientAuth])),
      ...authorityKeyId(issuer.certificate),
    ]),
  });
  const signatureValue = toArrayBuffer(
    sign(digest, Buffer.from(AsnConvert.serialize(tbsCertificate)), issuer.key),
  );
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm, signatureValue });
  return new X509Certificate(Buffer.from(AsnConvert.serialize(certificate)));
}
