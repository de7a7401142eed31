/** One source of the AWS SDK's default chain. */
export type S3Provider = 'environment' | 'profile' | 'process' | 'web-identity' | 'container' | 'instance';

export type S3Credentials =
  | Readonly<{ kind: 'default' }>
  | Readonly<{ kind: 'anonymous' }>
  | Readonly<{ kind: 'provider'; provider: S3Provider }>
  | Readonly<{ kind: 'static'; accessKeyId: string; secretAccessKey: string; sessionToken?: string }>
  /** A properties file that changes while we run: read it with `parseProperties`. */
  | Readonly<{ kind: 'file'; path: string }>;

export type S3Settings = Readonly<{
  kind: 's3';
  bucket: string;
  region: string;
  endpoint?: string;
  pathStyle: boolean;
  maxConnections?: number;
  verifyCertificate: boolean;
  verifyChecksums: boolean;
  credentials: S3Credentials;
}>;

export type GcsCredentials =
  | Readonly<{ kind: 'default' }>
  | Readonly<{ kind: 'anonymous' }>
  /** `json` is known to parse. */
  | Readonly<{ kind: 'json'; json: string }>
  | Readonly<{ kind: 'file'; path: string }>;

export type GcsSettings = Readonly<{
  kind: 'gcs';
  bucket: string;
  endpoint?: string;
  credentials: GcsCredentials;
}>;

/** `endpoint` is the account's URL: as given, or else made from the account name. */
export type AzureCredentials =
  | Readonly<{ kind: 'connection-string'; connectionString: string }>
  | Readonly<{ kind: 'key'; endpoint: string; accountName: string; accountKey: string }>
  /** The token has no leading `?`. */
  | Readonly<{ kind: 'sas'; endpoint: string; sasToken: string }>
  | Readonly<{ kind: 'default'; endpoint: string }>;

export type AzureSettings = Readonly<{ kind: 'azure'; container: string; credentials: AzureCredentials }>;

export type DirectorySettings = Readonly<{ kind: 'directory'; path: string }>;

export type StorageSettings = DirectorySettings | S3Settings | GcsSettings | AzureSettings;
