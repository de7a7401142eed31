import { createHash, createHmac, pbkdf2Sync, randomUUID } from 'node:crypto';
import { errorName, SaslAuthenticate, SaslHandshake } from '@hedgerow/protocol';
import type { SaslMechanism } from '@hedgerow/testkit/services';
import { exchangeBareToken } from '../../packages/protocol/src/testing/bare-token.js';
import type { WireClient } from './wire-client.js';

export type Login = Readonly<{
  mechanism: SaslMechanism;
  username: string;
  /** For OAUTHBEARER, the token. */
  password: string;
  /** After version 0 the tokens go bare, with no request header. Default: 1. */
  handshakeVersion?: 0 | 1;
}>;

type Exchange = (token: string) => Promise<string>;

/** A JSON web token with no signature, which is what a broker without a validator takes. */
export function unsecuredToken(subject: string, lifetimeMs: number): string {
  const claims = { sub: subject, iat: Date.now() / 1000 - 60, exp: (Date.now() + lifetimeMs) / 1000 };
  return [{ alg: 'none' }, claims]
    .map((part) => `${Buffer.from(JSON.stringify(part)).toString('base64url')}.`)
    .join('');
}

/** RFC 5802. */
async function scram(exchange: Exchange, { mechanism, username, password }: Login): Promise<void> {
  const [hash, hashBytes] = mechanism === 'SCRAM-SHA-256' ? ['sha256', 32] : ['sha512', 64];
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest();
  const first = `n=${username},r=${randomUUID()}`;
  const challenge = await exchange(`n,,${first}`);
  const [nonce, salt, iterations] = challenge.split(',').map((field) => field.slice(2));
  const salted = pbkdf2Sync(password, Buffer.from(salt, 'base64'), Number(iterations), hashBytes, hash);
  const clientKey = hmac(salted, 'Client Key');
  const final = `c=biws,r=${nonce}`;
  const signed = [first, challenge, final].join(',');
  const signature = hmac(createHash(hash).update(clientKey).digest(), signed);
  const proof = Buffer.from(clientKey.map((byte, index) => byte ^ signature[index]));
  const verifier = await exchange(`${final},p=${proof.toString('base64')}`);
  if (verifier !== `v=${hmac(hmac(salted, 'Server Key'), signed).toString('base64')}`) {
    throw new Error('The broker’s SCRAM signature is wrong.');
  }
}

/** Logs in, or renews a session. Gives the session's lifetime in ms, which is 0 when the broker did not say. */
export async function logIn(client: WireClient, login: Login): Promise<number> {
  const { mechanism, username, password, handshakeVersion = 1 } = login;
  const handshake = await client.ask(SaslHandshake, handshakeVersion, { mechanism });
  if (handshake.errorCode !== 0) throw new Error(errorName(handshake.errorCode));
  let lifetimeMs = 0;
  const exchange: Exchange = async (token) => {
    const authBytes = Buffer.from(token);
    if (handshakeVersion === 0) {
      return String(await exchangeBareToken(client.socket, authBytes));
    }
    const response = await client.ask(SaslAuthenticate, 2, { authBytes });
    if (response.errorCode !== 0) throw new Error(errorName(response.errorCode));
    lifetimeMs = Number(response.sessionLifetimeMs);
    return String(response.authBytes);
  };

  if (mechanism === 'PLAIN') await exchange(`\0${username}\0${password}`);
  else if (mechanism !== 'OAUTHBEARER') await scram(exchange, login);
  // A challenge is the refusal, and the broker fails the login once it has been acknowledged.
  else if (await exchange(`n,,\x01auth=Bearer ${password}\x01\x01`)) await exchange('\x01');
  return lifetimeMs;
}
