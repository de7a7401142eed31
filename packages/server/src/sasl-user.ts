/** Stands for a user whose name only the broker knows. The default user's quota applies to it. */
export const UNNAMED_USER = '(unknown)';

function subjectOfJwt(token: string): unknown {
  try {
    return JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()).sub;
  } catch {
    return undefined;
  }
}

function claim(mechanism: string, message: string): unknown {
  if (mechanism === 'PLAIN') return message.split('\0')[1];
  if (mechanism === 'OAUTHBEARER') {
    // Of two `auth` fields we could read the one that the broker did not check.
    const fields = message.split('\x01').filter((field) => field.startsWith('auth='));
    return fields.length === 1 ? subjectOfJwt(fields[0] ?? '') : undefined;
  }
  if (!mechanism.startsWith('SCRAM-')) return undefined;
  return /^[^,]*,[^,]*,(?:m=[^,]*,)?n=([^,]*)/
    .exec(message)?.[1]
    ?.replaceAll('=2C', ',')
    .replaceAll('=3D', '=');
}

/** The name in a client's first SASL message. It means nothing until the broker has accepted the login. */
export function claimedUser(mechanism: string, firstMessage: Buffer): string {
  const name = claim(mechanism, firstMessage.toString());
  // A copy: a slice would keep the whole message alive, password and all.
  return typeof name === 'string' && name ? Buffer.from(name).toString() : UNNAMED_USER;
}
