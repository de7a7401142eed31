import { createHash, createHmac, pbkdf2, randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import type { SaslSettings } from '@hedgerow/config';
import { ErrorCode, errorName } from '../error-codes.js';
import { SaslAuthenticate, SaslHandshake } from '../messages/sasl.js';
import type { KafkaConnection } from '../net/kafka-connection.js';

/** Sends one token and resolves with the broker's. Rejects if the broker refuses it. */
type SaslExchange = (token: string) => Promise<string>;

/** The range that Kafka accepts. Fewer would weaken the proof, and far more would stall us. */
const SCRAM_ITERATIONS = { min: 4096, max: 16384 };

/** RFC 5802. Like Kafka, it takes the password as it is, without SASLprep. */
async function scram(
  digest: string,
  username: string,
  password: string,
  exchange: SaslExchange,
): Promise<void> {
  const hmac = (key: Buffer, text: string): Buffer => createHmac(digest, key).update(text).digest();
  const nonce = randomUUID();
  const first = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${nonce}`;
  const challenge = await exchange(`n,,${first}`);
  const [, fullNonce = '', salt = '', count] = /^r=([^,]+),s=([^,]+),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(count);
  if (
    !fullNonce.startsWith(nonce) ||
    iterations < SCRAM_ITERATIONS.min ||
    iterations > SCRAM_ITERATIONS.max
  ) {
    throw new Error("The broker's SCRAM challenge is not valid");
  }
  const keyBytes = createHash(digest).digest().length;
  const salted = await promisify(pbkdf2)(password, Buffer.from(salt, 'base64'), iterations, keyBytes, digest);
  const clientKey = hmac(salted, 'Client Key');
  const final = `c=biws,r=${fullNonce}`;
  const transcript = `${first},${challenge},${final}`;
  const signature = hmac(createHash(digest).update(clientKey).digest(), transcript);
  const proof = Buffer.from(clientKey.map((byte, at) => byte ^ signature.readUInt8(at)));
  const [verifier] = (await exchange(`${final},p=${proof.toString('base64')}`)).split(',');
  if (verifier !== `v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`) {
    throw new Error('The broker could not prove that it knows the SCRAM credentials');
  }
}

/** RFC 7628. */
async function oauthBearer(tokenFile: string, exchange: SaslExchange): Promise<void> {
  const token = (await readFile(tokenFile, 'utf8')).trim();
  const refusal = await exchange(`n,,\x01auth=Bearer ${token}\x01\x01`);
  if (refusal !== '') throw new Error(`The broker refused the OAUTHBEARER token: ${refusal}`);
}

async function exchangeTokens(sasl: SaslSettings, exchange: SaslExchange): Promise<void> {
  if (sasl.mechanism === 'OAUTHBEARER') await oauthBearer(sasl.tokenFile, exchange);
  else if (sasl.mechanism === 'PLAIN') await exchange(`\0${sasl.username}\0${sasl.password}`);
  else
    await scram(
      sasl.mechanism === 'SCRAM-SHA-256' ? 'sha256' : 'sha512',
      sasl.username,
      sasl.password,
      exchange,
    );
}

/** Logs in, or in again (KIP-368). Gives the session's lifetime, which is `Infinity` if it has no end. */
export async function logIn(
  connection: KafkaConnection,
  sasl: SaslSettings,
  timeoutMs: number,
): Promise<number> {
  const { mechanism } = sasl;
  const { body: handshake } = await connection.request(SaslHandshake, 1, { mechanism }, timeoutMs);
  if (handshake.errorCode !== ErrorCode.NONE) {
    const offered = handshake.mechanisms.join(', ') || 'no SASL';
    throw new Error(
      `it refuses ${mechanism} (${errorName(handshake.errorCode)}); the listener offers ${offered}`,
    );
  }
  let lifetimeMs = Infinity;
  await exchangeTokens(sasl, async (token) => {
    const { body } = await connection.request(
      SaslAuthenticate,
      1,
      { authBytes: Buffer.from(token) },
      timeoutMs,
    );
    if (body.errorCode !== ErrorCode.NONE) throw new Error(body.errorMessage ?? errorName(body.errorCode));
    lifetimeMs = Number(body.sessionLifetimeMs) || Infinity;
    return body.authBytes.toString();
  });
  return lifetimeMs;
}
