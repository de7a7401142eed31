import {
  decodeRequest,
  ErrorCode,
  encodeResponse,
  type RequestHeader,
  type ResponseOf,
  SaslAuthenticate,
  SaslHandshake,
  withLengthPrefix,
} from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import { HangUp } from './hang-up.js';
import { claimedUser } from './sasl-user.js';
import type { Upstream } from './upstream.js';

/** What rests on the client's login, and so ends with it. */
type Grants = { forget(): void; sessionEndsAt: number };
type Response = Readonly<{ slices: readonly Buffer[] }>;

/** How many tokens a client sends when all goes well. */
const ROUNDS: ReadonlyMap<string, number> = new Map([
  ['PLAIN', 1],
  ['OAUTHBEARER', 1],
  ['SCRAM-SHA-256', 2],
  ['SCRAM-SHA-512', 2],
]);
/** Kerberos takes two or three, as the client chooses, but its first holds the ticket. */
const OTHERS_ROUNDS = 1;

/**
 * Passes a client's SASL exchange to the broker, unread. Old clients' forms go up in the current one, since only
 * that tells us when the session will end.
 */
export class SaslRelay {
  #mechanism = '';
  #roundsLeft = 0;
  #claimedUser: string | null = null;
  /** Whom the broker has accepted, for quotas and metrics. It grants nothing. */
  user: string | null = null;
  /** After a version 0 handshake, frames are bare tokens until the exchange ends. */
  expectsBareToken = false;
  /** Only lifts the limit on frame size. What the client may read is always the broker's word. */
  loggedIn = false;

  constructor(
    private readonly upstream: Upstream,
    private readonly authorizer: Grants,
    private readonly clock: Clock,
  ) {}

  /** Whether a first login is certainly over. With Kerberos, we cannot tell. */
  get isComplete(): boolean {
    return this.loggedIn && ROUNDS.has(this.#mechanism);
  }

  async handshake({ apiVersion, correlationId }: RequestHeader, frame: Buffer): Promise<Response> {
    const { mechanism } = decodeRequest(SaslHandshake, frame);
    const rounds = ROUNDS.get(mechanism);
    await this.upstream.settled(); // A broker hangs up on any other request in the middle of a login.
    this.authorizer.forget();
    const response =
      apiVersion === 0 && rounds === undefined
        ? { errorCode: ErrorCode.UNSUPPORTED_SASL_MECHANISM, mechanisms: [...ROUNDS.keys()] }
        : await this.upstream.ask(SaslHandshake, 1, { mechanism });
    this.#mechanism = mechanism;
    this.#claimedUser = null;
    this.#roundsLeft = rounds ?? OTHERS_ROUNDS;
    this.expectsBareToken = apiVersion === 0 && response.errorCode === ErrorCode.NONE;
    return { slices: encodeResponse(SaslHandshake, apiVersion, correlationId, response) };
  }

  async authenticate({ apiVersion, correlationId }: RequestHeader, frame: Buffer): Promise<Response> {
    const response = await this.#relay(decodeRequest(SaslAuthenticate, frame).authBytes);
    return { slices: encodeResponse(SaslAuthenticate, apiVersion, correlationId, response) };
  }

  async bareToken(token: Buffer): Promise<Response> {
    const { errorCode, authBytes } = await this.#relay(token);
    // This form has no way to say no, except as a broker does.
    if (errorCode !== ErrorCode.NONE)
      throw new HangUp('broker', 'The broker refused the client’s SASL login');
    this.expectsBareToken = this.#roundsLeft > 0;
    return { slices: withLengthPrefix(authBytes) };
  }

  async #relay(authBytes: Buffer): Promise<ResponseOf<typeof SaslAuthenticate>> {
    const sentAt = this.clock.now();
    this.#claimedUser ??= claimedUser(this.#mechanism, authBytes);
    this.authorizer.forget();
    const { body, release } = await this.upstream.request(SaslAuthenticate, 1, { authBytes });
    const response = { ...body, authBytes: Buffer.from(body.authBytes) };
    release();
    // OAUTHBEARER turns down a token with a challenge, and fails only in the round after.
    const refused =
      response.errorCode !== ErrorCode.NONE ||
      (this.#mechanism === 'OAUTHBEARER' && response.authBytes.length > 0);
    if (!refused && --this.#roundsLeft === 0) {
      this.loggedIn = true;
      // A later login cannot change the user (KIP-368).
      this.user ??= this.#claimedUser;
    }
    if (refused) this.#roundsLeft = 0;
    const lifetimeMs = Number(response.sessionLifetimeMs);
    this.authorizer.sessionEndsAt = lifetimeMs > 0 ? sentAt + lifetimeMs : Number.POSITIVE_INFINITY;
    return response;
  }
}
