/** `at` is a share of the body, one half unless given. A stall without `ms` lasts until the client leaves. */
export type Fault =
  | Readonly<{ kind: 'stall'; ms?: number }>
  | Readonly<{ kind: 'stall-body'; ms?: number; at?: number }>
  /** A TCP reset: before the headers, or in the body when `at` is given. */
  | Readonly<{ kind: 'reset'; at?: number }>
  /** Closes the connection early. With `declared`, Content-Length agrees and the reply ends in good order. */
  | Readonly<{ kind: 'short-body'; at?: number; declared?: boolean }>
  | Readonly<{ kind: 'flip-byte'; at?: number }>
  /** Another range, and a Content-Range that admits it. */
  | Readonly<{ kind: 'wrong-range' }>
  /** The right headers over the bytes of another range. */
  | Readonly<{ kind: 'wrong-bytes' }>
  /** Ignores the Range header and answers 200. */
  | Readonly<{ kind: 'whole-object' }>
  | Readonly<{ kind: 'status'; status: 403 | 404 | 500 | 503 }>;

/** Half-open. */
export type Range = Readonly<{ start: number; end: number }>;

export type StoreRequest = Readonly<{
  method: string;
  /** Decoded, without the query: `/bucket/key` on S3. */
  path: string;
  range?: Range;
}>;

export type FaultRule = Fault &
  Readonly<{
    /** `'*'` for all. Default: reads of objects, which leaves listings alone. */
    method?: 'PUT' | 'POST' | 'DELETE' | 'HEAD' | 'GET' | '*';
    pathIncludes?: string;
    /** Only for a store that runs in this process. */
    when?: (request: StoreRequest) => boolean;
    /** How many matching requests pass first. */
    after?: number;
    /** How many it strikes. Default: 1, or no limit when `rate` is given. */
    times?: number;
    /** The share of matching requests that it strikes, drawn from the seed. */
    rate?: number;
  }>;

/** Rules in the order of their addition; the first that strikes a request is its only fault. */
export class FaultScript {
  private readonly entries: { rule: FaultRule; toSkip: number; toStrike: number }[] = [];

  add(rule: FaultRule): void {
    const toStrike = rule.times ?? (rule.rate === undefined ? 1 : Infinity);
    this.entries.push({ rule, toSkip: rule.after ?? 0, toStrike });
  }

  clear(): void {
    this.entries.length = 0;
  }

  pick(request: StoreRequest, isRead: boolean, random: () => number): Fault | undefined {
    for (const entry of this.entries) {
      const { method, pathIncludes = '', when, rate } = entry.rule;
      const methodMatches = method ? method === '*' || method === request.method : isRead;
      if (!methodMatches || !request.path.includes(pathIncludes) || when?.(request) === false) continue;
      if (entry.toSkip-- > 0 || entry.toStrike === 0 || (rate !== undefined && random() >= rate)) continue;
      entry.toStrike--;
      return entry.rule;
    }
    return undefined;
  }
}
