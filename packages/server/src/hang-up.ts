type HangUpCause = 'malformed' | 'limit' | 'idle' | 'stalled' | 'broker' | 'internal';

/** Ends a client's connection. Its message goes to the log. */
export class HangUp extends Error {
  constructor(
    readonly why: HangUpCause,
    message: string,
  ) {
    super(message);
    this.name = 'HangUp';
  }
}
