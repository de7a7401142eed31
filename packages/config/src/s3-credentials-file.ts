import { InvalidValue } from './problems.js';
import { parseProperties, readSmallFile } from './properties.js';

const KEY_ID = 'inkless.storage.aws.access.key.id';
const SECRET_KEY = 'inkless.storage.aws.secret.access.key';
const SESSION_TOKEN = 'inkless.storage.aws.session.token';

type S3Keys = Readonly<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;

/** Throws when the file is missing or incomplete, as it may be while it is rewritten. The error holds no secret. */
export function readS3CredentialsFile(path: string): S3Keys {
  const properties = parseProperties(readSmallFile(path));
  const accessKeyId = properties.get(KEY_ID);
  const secretAccessKey = properties.get(SECRET_KEY);
  const sessionToken = properties.get(SESSION_TOKEN);
  if (!accessKeyId || !secretAccessKey)
    throw new InvalidValue(`${path} must set ${KEY_ID} and ${SECRET_KEY}`);
  return { accessKeyId, secretAccessKey, ...(sessionToken && { sessionToken }) };
}
