/** Bytes from the store failed their check. */
export class DamageError extends Error {
  override readonly name = 'DamageError';
}

const READS = 3;

/** The damage may have happened on the way, so it is believed only when it keeps coming. */
export async function rereading<T>(read: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await read();
    } catch (error) {
      if (attempt === READS || !(error instanceof DamageError)) throw error;
    }
  }
}
