import { InvalidValue } from '../problems.js';
import {
  boolean,
  int,
  jdbcUrl,
  long,
  name,
  orEmpty,
  path,
  secret,
  text,
  url,
  type ValueType,
} from '../value-types.js';
import { type KeyGroup, prefixed } from './key.js';

/** A key that names a Java class, for each of which we have code of our own. */
function javaClass<const T>(
  known: Readonly<Record<string, T>>,
  expects = Object.keys(known).join(' or '),
): ValueType<T> {
  return {
    expects,
    parse(className) {
      if (Object.hasOwn(known, className)) return known[className];
      if (!name.parse(className)) return undefined;
      const cause = /InMemory/i.test(className)
        ? "keeps its data in the broker's memory"
        : 'is a class that only a JVM can load';
      throw new InvalidValue(`${className} ${cause}. Hedgerow can stand in for ${expects}`);
    },
  };
}

const AWS_PROVIDERS = {
  'software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider': 'default',
  'software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider': 'anonymous',
  'software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider': 'environment',
  'software.amazon.awssdk.auth.credentials.ProfileCredentialsProvider': 'profile',
  'software.amazon.awssdk.auth.credentials.ProcessCredentialsProvider': 'process',
  'software.amazon.awssdk.auth.credentials.WebIdentityTokenFileCredentialsProvider': 'web-identity',
  'software.amazon.awssdk.services.sts.auth.StsWebIdentityTokenFileCredentialsProvider': 'web-identity',
  'software.amazon.awssdk.auth.credentials.ContainerCredentialsProvider': 'container',
  'software.amazon.awssdk.auth.credentials.InstanceProfileCredentialsProvider': 'instance',
} as const;

const httpUrl = url('http', 'https');

const objectKeyPrefix: ValueType<string> = {
  ...text,
  expects: 'text with no / at either end',
  parse: (prefix) => (/^\/|\/$/.test(prefix) ? undefined : prefix),
};

const json: ValueType<string> = {
  ...secret,
  expects: 'a JSON object',
  parse(value) {
    try {
      return value.startsWith('{') && JSON.parse(value) ? value : undefined;
    } catch {
      // The parser's own message quotes the text.
      throw new InvalidValue('is not valid JSON. In a file, double each backslash, as in \\\\n');
    }
  },
};

export const POSTGRES_KEYS = {
  'connection.string': { type: jdbcUrl, doc: 'The database. Required.' },
  username: { type: text, doc: 'The user to log in as. Required.' },
  password: { type: orEmpty(secret), doc: "That user's password." },
  'max.connections': { type: int(1), default: 10, doc: 'The most connections to open.' },
  'connection.pool.timeout.ms': {
    type: long(250),
    default: 5000,
    doc: 'How long to wait for a connection from the pool.',
  },
  'socket.timeout.ms': { type: int(1), default: 5000, doc: 'How long to wait for an answer.' },
  'tcp.connect.timeout.ms': { type: int(1), default: 5000, doc: 'How long to wait for a new connection.' },
} satisfies KeyGroup;

export const CONTROL_PLANE_KEYS = {
  'inkless.control.plane.class': {
    type: javaClass({ 'io.aiven.inkless.control_plane.postgres.PostgresControlPlane': 'postgres' }),
    defaultNote: 'PostgreSQL',
    inkless: 'in memory',
    doc: 'Any other class is refused.',
  },
} satisfies KeyGroup;

export const STORAGE_KEYS = {
  'inkless.storage.backend.class': {
    type: javaClass({
      'io.aiven.inkless.storage_backend.s3.S3Storage': 's3',
      'io.aiven.inkless.storage_backend.gcs.GcsStorage': 'gcs',
      'io.aiven.inkless.storage_backend.azure.AzureBlobStorage': 'azure',
    }),
    defaultNote: 'the one store whose keys are set, else a directory',
    inkless: 'in memory',
    doc: 'Any other class is refused.',
  },
  'inkless.object.key.prefix': {
    type: orEmpty(objectKeyPrefix),
    default: '',
    doc: "The prefix of new objects' keys.",
  },
  'inkless.object.key.log.prefix.masked': {
    type: boolean,
    default: false,
    doc: 'Hides that prefix in logs.',
  },
} satisfies KeyGroup;

export const S3_KEYS = prefixed('inkless.storage.', {
  's3.bucket.name': { type: name, doc: 'The bucket. Required.' },
  's3.region': { type: name, doc: "The bucket's region. Required." },
  's3.endpoint.url': { type: httpUrl, doc: 'For a store other than AWS.' },
  's3.path.style.access.enabled': {
    type: boolean,
    default: false,
    doc: 'Puts the bucket in the path, as MinIO needs.',
  },
  's3.api.call.timeout': { type: long(1), doc: 'In ms. The default of `reader.store.read.timeout.ms`.' },
  's3.api.call.attempt.timeout': {
    type: long(1),
    doc: 'In ms. The default of `reader.store.attempt.timeout.ms`.',
  },
  'aws.http.max.connections': {
    type: int(50),
    defaultNote: 'what the path can use, hedges included',
    inkless: 150,
    doc: 'Size of each path’s connection pool.',
  },
  'aws.certificate.check.enabled': { type: boolean, default: true, doc: "Verifies the store's certificate." },
  'aws.checksum.check.enabled': {
    type: boolean,
    defaultNote: 'true over HTTPS',
    inkless: 'false',
    doc: 'Sends a CRC-32 with each upload, which over HTTPS replaces the slower signed hash. Batches are verified either way.',
  },
  'aws.access.key.id': { type: secret, doc: 'Goes with the secret key.' },
  'aws.secret.access.key': { type: secret, doc: 'Goes with the key id.' },
  'aws.session.token': { type: secret, doc: 'Optional with those two.' },
  'aws.credentials.file': {
    type: path,
    doc: 'A properties file of those three keys, under their full names. Read again when it changes.',
  },
  'aws.credentials.provider.class': {
    type: javaClass(AWS_PROVIDERS, "one of the AWS SDK's own provider classes"),
    doc: 'The Default, EnvironmentVariable, Profile, Process, WebIdentityTokenFile, Container, InstanceProfile or Anonymous `CredentialsProvider`, by its full Java name.',
  },
});

export const GCS_KEYS = prefixed('inkless.storage.gcs.', {
  'bucket.name': { type: name, doc: 'Required.' },
  'endpoint.url': { type: httpUrl, doc: 'For an emulator or a private endpoint.' },
  'credentials.json': { type: json, doc: "A service account's key, or an object with an `access_token`." },
  'credentials.path': { type: path, doc: 'A file that holds either. Read again when it changes.' },
  'credentials.default': {
    type: boolean,
    doc: 'True uses application default credentials; false is anonymous.',
  },
});

export const AZURE_KEYS = prefixed('inkless.storage.azure.', {
  'container.name': { type: name, doc: 'The container. Required.' },
  'connection.string': {
    type: secret,
    doc: 'The account and its credentials in one, in place of the keys below.',
  },
  'account.name': { type: name, doc: 'The storage account.' },
  'account.key': { type: secret, doc: 'Needs the account name. Preferred to a SAS token.' },
  'sas.token': { type: secret, doc: "Preferred to Azure's default identity." },
  'endpoint.url': {
    type: httpUrl,
    defaultNote: '`https://ACCOUNT.blob.core.windows.net`',
    doc: "The account's URL.",
  },
});
