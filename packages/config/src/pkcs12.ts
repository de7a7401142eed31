import crypto, { type KeyObject, type X509Certificate } from 'node:crypto';

/** Node's type declarations lack it. */
type Parse = (
  bundle: Buffer,
  options: Readonly<{ passphrase?: string }>,
) => Readonly<{
  privateKey: KeyObject | null;
  certificate: X509Certificate | null;
  additionalCertificates: X509Certificate[];
}>;

/** A keystore's key and chain, as PEM. Given the file itself, `node:tls` would also trust the chain's authorities. */
export function pkcs12Identity(
  bundle: Buffer,
  passphrase: string | undefined,
): Readonly<{ key: string; cert: string }> {
  const { parsePKCS12 } = crypto as unknown as { parsePKCS12: Parse };
  const { privateKey, certificate, additionalCertificates } = parsePKCS12(bundle, { passphrase });
  if (!privateKey || !certificate) throw new Error('it holds no key with a certificate');
  return {
    key: String(privateKey.export({ type: 'pkcs8', format: 'pem' })),
    cert: [certificate, ...additionalCertificates].join(''),
  };
}
