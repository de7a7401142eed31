/** Bytes that break the wire format or a stated limit, or a value that the format cannot hold. */
export class ProtocolError extends Error {
  constructor(message: string) {
    super(message);
    this.name = 'ProtocolError';
  }
}

/** A message that is past the cap that its decoder was given, and may be sound otherwise. */
export class TooManyElements extends ProtocolError {}
