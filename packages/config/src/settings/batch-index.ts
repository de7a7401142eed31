export type PostgresSettings = Readonly<{
  /** Starts with `jdbc:postgresql:`, and may hold a password. */
  jdbcUrl: string;
  username: string;
  password?: string;
  maxConnections: number;
  poolTimeoutMs: number;
  socketTimeoutMs: number;
  connectTimeoutMs: number;
}>;

export type IndexSettings =
  | Readonly<{ kind: 'sqlite'; path: string }>
  | Readonly<{
      kind: 'postgres';
      /** Inkless's tables are never written to. */
      owner: 'inkless' | 'hedgerow';
      primary: PostgresSettings;
      replica: PostgresSettings | null;
    }>;
